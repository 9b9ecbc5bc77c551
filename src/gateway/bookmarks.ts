// Stores where a call stands on its server, so that any worker can go on from there.
import type { TaskContext } from "../tools/context.js";
import type { Position, Session } from "./transports/streamable.js";

/** A task that the server made for the call. `createdAt` guards against a reused id. */
export interface ServerTask {
  taskId: string;
  createdAt: string;
}

export type Bookmark = { session?: Session } & ({ task: ServerTask } | { stream: Position });

// Each bookmark costs a step, so not every event gets one. They cannot be rare either, since a
// server may keep only a stream's last events.
const EVERY_EVENTS = 25;
const AT_MOST_EVERY_MS = 2000;

export class Bookmarks {
  #count = 0;
  #unstored = 0;
  #latest: Bookmark | undefined;
  #timer: NodeJS.Timeout | undefined;
  #storing: Promise<void> | undefined;

  constructor(
    private readonly ctx: TaskContext,
    private readonly round: number,
    private readonly isResumed: boolean,
    /** No bookmark is stored during a question, since resuming after it would not repeat it. */
    private readonly hasOpenQuestion: () => boolean,
    private readonly onStored: (bookmark: Bookmark, count: number) => void,
  ) {}

  readonly add = (bookmark: Bookmark): void => {
    // The first event after a resumption may be a question, which must come again.
    const isFirst = !this.#latest && !this.isResumed;
    this.#latest = bookmark;
    this.#unstored++;
    if (isFirst && ("task" in bookmark || bookmark.stream.promised)) this.#store(bookmark);
    else if (this.#count === 0 || this.#unstored >= EVERY_EVENTS) this.#storeSoon();
  };

  async close(): Promise<void> {
    clearTimeout(this.#timer);
    await this.#storing;
  }

  #storeSoon(): void {
    this.#timer ??= setTimeout(() => {
      this.#timer = undefined;
      if (this.hasOpenQuestion()) this.#storeSoon();
      else this.#store(this.#latest as Bookmark);
    }, AT_MOST_EVERY_MS).unref();
  }

  #store(bookmark: Bookmark): void {
    this.#unstored = 0;
    const count = ++this.#count;
    this.#storing = this.ctx
      .step(`bookmark-${this.round}-${count}`, () => bookmark)
      .then(() => this.onStored(bookmark, count));
  }
}

/** The last bookmark that a worker stored in this round before it stopped. */
export async function lastBookmark(ctx: TaskContext, round: number): Promise<Bookmark | undefined> {
  let last: Bookmark | undefined;
  for (let count = 1; ; count++) {
    const stored = await ctx.step(`bookmark-${round}-${count}`, (): Bookmark | null => null);
    if (!stored) return last;
    last = stored;
  }
}
