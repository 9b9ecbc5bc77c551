import { type Call, type Finished, type Handle, isWork } from "./call.js";

export interface Pending extends Handle {
  readonly call: Call;
  /** How many outcomes the handler had got when it made the call. */
  readonly after: number;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** The calls whose outcomes a handler has not yet got. One that is at no stage is waiting. */
export class PendingCalls {
  readonly byName = new Map<string, Pending>();
  readonly unbegun = new Set<Pending>();
  readonly toStart = new Set<Pending>();
  readonly running = new Set<Pending>();
  /** Outcomes that are yet to be stored. */
  finished: Finished[] = [];

  get size(): number {
    return this.byName.size;
  }

  get working(): boolean {
    return this.running.size + this.finished.length > 0;
  }

  add(pending: Pending): void {
    this.byName.set(pending.call.name, pending);
    this.unbegun.add(pending);
  }

  forget(pending: Pending): void {
    this.byName.delete(pending.call.name);
    for (const stage of [this.unbegun, this.toStart, this.running]) stage.delete(pending);
  }

  /** Stops the call, and discards its outcome. */
  drop(pending: Pending, why: string): void {
    const { call } = pending;
    if (this.running.has(pending) && isWork(call)) call.abort(new DOMException(why, "AbortError"));
    this.finished = this.finished.filter(({ name }) => name !== call.name);
    this.forget(pending);
  }

  abort(reason: Error): void {
    for (const { call } of this.running) if (isWork(call)) call.abort(reason);
  }
}
