import type { Attempt } from "../queue/attempt.js";
import type { EntryKey, Wait, WaitReply, WaitRequest } from "./store.js";

// For when a hint is lost.
const POLL_MS = 500;

export interface WaitsOwner {
  /** The present one. A run that is kept while it waits gets another. */
  readonly attempt: Attempt;
  checkWaits(request: WaitRequest): Promise<WaitReply>;
}

/** The waits of a run that have not settled. They go on beside its steps. */
export class OpenWaits {
  /** A check is needed: a wait may have settled, or one has been opened or withdrawn. */
  due = false;
  readonly #open = new Map<string, EntryKey>();
  #opened: Wait[] = [];
  #withdrawn: EntryKey[] = [];
  #timer: NodeJS.Timeout | undefined;
  #unlisten: (() => void) | undefined;

  constructor(
    private readonly run: WaitsOwner,
    private readonly onDue: () => void,
  ) {}

  get size(): number {
    return this.#open.size;
  }

  /** With only a key, the wait has its row already. */
  add(wait: EntryKey | Wait): void {
    this.#open.set(wait.name, { kind: wait.kind, name: wait.name });
    if ("message" in wait) this.#opened.push(wait);
    this.due = true;
  }

  /** `left` is its row, if an earlier run has left one. */
  withdraw(name: string, left: EntryKey | undefined): void {
    const wait = this.#open.get(name) ?? left;
    if (!wait) return;
    this.#open.delete(name);
    this.#opened = this.#opened.filter((opened) => opened.name !== name);
    this.#withdrawn.push({ kind: wait.kind, name });
    this.due = true;
  }

  /** Forgets the other waits, whose rows stay for the next run. */
  keepOnly(names: ReadonlyMap<string, unknown>): void {
    for (const name of this.#open.keys()) if (!names.has(name)) this.#open.delete(name);
    this.#opened = this.#opened.filter(({ name }) => names.has(name));
    if (this.#open.size > 0) return;
    this.pause();
    this.due = this.#withdrawn.length > 0;
  }

  pause(): void {
    clearTimeout(this.#timer);
    this.#unlisten?.();
    this.#unlisten = undefined;
  }

  async check(nextSeq: number, park: boolean): Promise<WaitReply> {
    const request: WaitRequest = {
      open: [...this.#open.values()],
      opened: this.#opened.splice(0),
      withdrawn: this.#withdrawn.splice(0),
      nextSeq,
      park,
    };
    this.due = false;
    clearTimeout(this.#timer);
    if (!park) this.#unlisten ??= this.run.attempt.onChange(this.#makeDue);

    const reply = await this.run.checkWaits(request);
    for (const { name } of reply.settled) this.#open.delete(name);
    if (reply.parked || this.#open.size === 0) {
      this.pause();
    } else {
      // Messages are taken one at a time, so there may be more.
      this.due ||= reply.settled.length > 0 && request.open.some(({ kind }) => kind === "message");
      this.#unlisten ??= this.run.attempt.onChange(this.#makeDue);
      this.#timer = setTimeout(
        this.#makeDue,
        Math.min(Math.max(reply.nextMs ?? POLL_MS, 0), POLL_MS),
      );
    }
    return reply;
  }

  readonly #makeDue = (): void => {
    this.due = true;
    this.onDue();
  };
}
