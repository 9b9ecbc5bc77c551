import { setMaxListeners } from "node:events";
import type { Host } from "../queue/attempt.js";
import type { QueuedTool } from "../tools/tool.js";
import { listDiverged, readTasks } from "./diverged.js";
import { misfitOf } from "./misfit.js";

const AT_ONCE = 32;
// Code that does not fit is tried again, in case something outside a step was down.
const FIRST_PAUSE_MS = 1000;
const LONGEST_PAUSE_MS = 3_600_000;

interface Misfit {
  tool: QueuedTool;
  pauseMs: number;
  nextAt: number;
  listedAt: number;
}

/** Finds the diverged tasks that one worker's code fits, with dry runs that leave no trace. */
export class Rechecks {
  /** For the worker to claim. */
  readonly fitting = new Set<string>();
  readonly #misfits = new Map<string, Misfit>();
  readonly #stopped = new AbortController();
  #nextListAt = 0;

  constructor() {
    setMaxListeners(AT_ONCE, this.#stopped.signal);
  }

  /** A task has diverged in this code. If it went on while parked, it would do so every time. */
  noteMisfit(id: string, tool: QueuedTool, strayed: boolean): void {
    const earlier = this.#misfits.get(id);
    const pauseMs =
      earlier?.tool === tool ? Math.min(earlier.pauseMs * 2, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    const now = performance.now();
    const nextAt = strayed ? Infinity : now + pauseMs;
    this.#misfits.set(id, { tool, pauseMs, nextAt, listedAt: now });
  }

  /** Calls `found` whenever `fitting` has grown. */
  async run(host: Host, found: () => void): Promise<void> {
    const { signal } = this.#stopped;
    if (performance.now() < this.#nextListAt) return;
    const due = this.#due(await listDiverged(host.db), host);
    while (due.length > 0 && !signal.aborted) {
      const tasks = await readTasks(host.db, due.splice(0, AT_ONCE));
      const checks = tasks.map(async (task) => {
        const tool = host.tools.get(task.tool);
        if (tool?.kind !== "queued" || signal.aborted) return;
        if (await misfitOf(host, tool, task, signal))
          return this.noteMisfit(task.id, tool, task.strayed !== null);
        this.fitting.add(task.id);
        found();
      });
      await Promise.all(checks);
    }
  }

  /** Forgets the tasks that have not been diverged for a long time. */
  trim(): void {
    for (const [id, { listedAt }] of this.#misfits)
      if (performance.now() - listedAt > LONGEST_PAUSE_MS) this.#misfits.delete(id);
  }

  stop(): void {
    this.#stopped.abort();
  }

  #due(diverged: { id: string; tool: string }[], { tools }: Host): string[] {
    const now = performance.now();
    // A long list is read less often.
    this.#nextListAt = now + diverged.length;
    const ids = new Set(diverged.map(({ id }) => id));
    for (const id of this.fitting) if (!ids.has(id)) this.fitting.delete(id);
    return diverged.flatMap(({ id, tool: name }) => {
      const [tool, misfit] = [tools.get(name), this.#misfits.get(id)];
      if (misfit) misfit.listedAt = now;
      const waits = misfit !== undefined && misfit.tool === tool && misfit.nextAt > now;
      return tool?.kind !== "queued" || waits || this.fitting.has(id) ? [] : [id];
    });
  }
}
