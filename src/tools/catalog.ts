import pLimit from "p-limit";
import { LedgerError } from "../errors.js";
import type { Tool } from "./tool.js";

/** The tools that a process serves now. Each comes from a source, which can replace its own. */
export class Catalog {
  #sources = new Map<string, Tool[]>();
  #tools = new Map<string, Tool>();
  readonly #listeners = new Set<() => void>();
  readonly #oneAtATime = pLimit(1);

  /** `prepare` runs on new tools before anyone can call them. */
  constructor(private readonly prepare: (tools: Tool[]) => Promise<void> = async () => {}) {}

  get(name: string): Tool | undefined {
    return this.#tools.get(name);
  }

  keys(): Iterable<string> {
    return this.#tools.keys();
  }

  values(): Iterable<Tool> {
    return this.#tools.values();
  }

  /** `source` is named in errors, as in "the tools folder". When this fails, nothing has changed. */
  replace(source: string, tools: Iterable<Tool>): Promise<void> {
    const given = [...tools];
    // One at a time, so that the last call wins and two sources cannot both take a name.
    return this.#oneAtATime(async () => {
      const sources = new Map(this.#sources).set(source, given);
      const all = byName(sources);
      await this.prepare(given);
      this.#sources = sources;
      this.#tools = all;
      for (const listener of [...this.#listeners]) listener();
    });
  }

  /** Returns the function that removes the listener. */
  onChange(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }
}

function byName(sources: Map<string, Tool[]>): Map<string, Tool> {
  const all = new Map<string, Tool>();
  const sourceOf = new Map<string, string>();
  for (const [source, tools] of sources) {
    for (const tool of tools) {
      const first = sourceOf.get(tool.name);
      if (first !== undefined) {
        throw new LedgerError(
          "invalid",
          `Two tools are named "${tool.name}": one from ${first}, and one from ${source}. Rename one of them.`,
        );
      }
      all.set(tool.name, tool);
      sourceOf.set(tool.name, source);
    }
  }
  return all;
}
