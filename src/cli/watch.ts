// `serve --watch`. It polls, since file events get lost in containers and when editors swap files.

import { isOutage, messageOf } from "../errors.js";
import { type LoadedTools, loadTools } from "../loader/load.js";
import { forgetModules } from "../loader/project.js";
import { differ, readStamps, type Stamps } from "../loader/stamps.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Runtime } from "../runtime.js";
import { oneLine } from "./terminal.js";

const POLL_MS = 200;

export class ToolsWatcher {
  /** The files as the last load found them, and as the last poll did. */
  #loaded: Stamps = new Map();
  #polled: Stamps = new Map();
  #failed = false;
  #unreported: string | undefined;

  constructor(
    private readonly folder: string,
    private readonly log: Log,
  ) {}

  /** The first load. When it fails the server starts with no tools, and a later save brings them. */
  async load(): Promise<LoadedTools> {
    const before = await readStamps(this.folder, false);
    const tools = await loadTools(this.folder, this.log).catch((error) => this.#fail(error));
    await this.#remember(before);
    return tools ?? new Map();
  }

  follow(runtime: Runtime): void {
    new Periodic(POLL_MS, this.log, async () => {
      const stamps = await readStamps(this.folder, this.#failed);
      // A save or a checkout takes several writes, so wait until two polls agree.
      const isSettled = !differ(this.#polled, stamps);
      this.#polled = stamps;
      if (!isSettled || !differ(this.#loaded, stamps)) return;
      await this.#reload(runtime);
      await this.#remember(stamps);
    });
  }

  async #reload(runtime: Runtime): Promise<void> {
    forgetModules();
    try {
      const tools = await loadTools(this.folder, this.log);
      await runtime.reload(tools);
      this.#failed = false;
      console.log(`Reloaded ${[...tools.keys()].join(", ")}`);
    } catch (error) {
      // The files are not at fault, so the next poll tries them again.
      if (isOutage(error)) throw error;
      this.#fail(error);
    }
  }

  /** Keeps the stamps from `before` the load, so that a save during the load triggers a reload. */
  async #remember(before: Stamps): Promise<void> {
    this.#loaded = new Map([...(await readStamps(this.folder, this.#failed)), ...before]);
    // Report only after stamping, or a quick fix in a new file would be taken as already loaded.
    if (this.#unreported === undefined) return;
    console.error(`taskledger: ${this.#unreported}`);
    console.error("The tools stay as they were until the next save.");
    this.#unreported = undefined;
  }

  #fail(error: unknown): undefined {
    this.#failed = true;
    this.#unreported = oneLine(messageOf(error));
  }
}
