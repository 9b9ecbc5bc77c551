// Does the I/O that a journal asks for. The handler gets one outcome in each turn of the event
// loop, so all that follows from one is done before the next.

import type { Attempt } from "../queue/attempt.js";
import type { Verdict } from "./blame.js";
import { type Call, type Finished, isWork, type Waiting, type Work, waitKeyOf } from "./call.js";
import { CallPromise, type Handle } from "./call-promise.js";
import type { Divergence, Leeway } from "./course.js";
import type { Ending } from "./divergence.js";
import { decode, type Entry, type WaitReply, type WaitRequest, type Write } from "./entry.js";
import { Interest } from "./interest.js";
import { type Command, Journal } from "./journal.js";
import { revive } from "./revive.js";
import type { Slot } from "./slots.js";

// For when a hint is lost.
const POLL_MS = 500;
const SIBLING_LEASES = 4;

/** What a driver needs of its run. */
export interface Driven {
  /** The present one. A run that is kept while it waits gets another. */
  readonly attempt: Attempt;
  /** The handler awaits something of ours outside the journal, and must get no outcome meanwhile. */
  readonly held: boolean;
  readonly leeway: Leeway;
  /** For a dry run: whether to end before the handler gets the last stored outcome. */
  stopsBefore?(last: Entry): boolean;
  /** There is nothing to do until the handler makes a call, or one ends. */
  rests(): void;
  load(): Promise<Entry[]>;
  write(writes: Write[]): Promise<unknown>;
  /** It may end the attempt. */
  checkWaits(request: WaitRequest): Promise<WaitReply>;
  /** `callsAnew` says that the handler at once makes a call that no earlier run made. */
  replayed(callsAnew: boolean): void;
  diverged(divergence: Divergence): void;
}

export class Driver {
  readonly journal: Journal;
  /** An outcome is being read, and the handler has yet to get it. */
  isDelivering = false;
  #loading: Promise<Journal> | undefined;
  #driving = false;
  #poked = false;
  /** The handler has been given something in this turn, so its calls are reactions to that. */
  #reacting = true;
  /** It has gone on by itself since its last call, to something that the journal does not keep. */
  #wentOn = false;
  #restTimer: NodeJS.Timeout | undefined;
  #pollTimer: NodeJS.Timeout | undefined;
  #unlisten: (() => void) | undefined;
  #liftLimit: (() => void) | undefined;
  #onClose: ((verdict: Verdict) => void) | undefined;

  constructor(private readonly run: Driven) {
    this.journal = new Journal(run.leeway, performance.now());
  }

  load(): Promise<Journal> {
    this.#loading ??= this.run.load().then((entries) => {
      this.journal.loaded(entries);
      return this.journal;
    });
    return this.#loading;
  }

  add<Value>(call: Call, interest = new Interest()): CallPromise<Value> {
    const isLate = this.#wentOn || !this.#reacting;
    this.#wentOn = false;
    const slot = this.journal.called(call, interest, isLate ? performance.now() : undefined);
    const handle: Handle = {
      interest,
      withdrawn: false,
      withdraw: () => {
        if (!slot || !this.journal.withdrawn(slot)) return;
        handle.withdrawn = true;
        if (!isWork(call)) call.withdrawn?.();
        this.#poke();
      },
    };
    if (slot && !isWork(call)) {
      interest.onChange = () => {
        this.journal.heeded(slot);
        this.#poke();
      };
    }
    this.react();
    return CallPromise.of<Value>(handle, (resolve, reject) => {
      if (slot) slot.promise = { resolve, reject };
    });
  }

  /** The handler begins to await something of ours outside the journal. */
  holding(): void {
    this.#wentOn ||= !this.#reacting;
  }

  /** The handler goes on now, after something that is the same in every run. */
  react(): void {
    this.#reacting = true;
    this.#poke();
  }

  takePlace(name: string): number | null | undefined {
    return this.journal.takePlace(name, !this.#driving);
  }

  /** Looks at the open waits again. */
  readonly recheck = (): void => {
    this.journal.waits.due = true;
    this.#poke();
  };

  /** Stops listening, and tells the running steps why. */
  abort(reason: Error): void {
    this.#liftLimit?.();
    this.#quieten();
    for (const work of this.journal.running) work.abort(reason);
  }

  /** Resolves once the running steps are stored, except those that lost a race. */
  async close(ending: Ending): Promise<Verdict> {
    const { host } = this.run.attempt;
    const closing = this.journal.ended(ending);
    const giveUp = (): void => {
      closing.giveUp();
      this.#poke();
    };
    if (ending.how !== "returned")
      this.#liftLimit = host.timeLimit(SIBLING_LEASES * host.settings.lease, giveUp);
    const verdict = await new Promise<Verdict>((resolve) => {
      this.#onClose = resolve;
      this.#poke();
    });
    this.#liftLimit?.();
    return verdict;
  }

  readonly #poke = (): void => {
    this.#poked = true;
    if (this.#driving) return;
    this.#driving = true;
    setImmediate(this.#turn);
  };

  readonly #turn = (): void => {
    this.#poked = false;
    this.#reacting = this.run.held;
    this.#drive();
  };

  /** Carries out commands until there is nothing to do, or the handler needs a turn to react. */
  readonly #drive = (): void => {
    const { run, journal } = this;
    try {
      while (!this.#poked && !run.attempt.over && !run.held) {
        // Nothing begins while another worker may have the task.
        if (run.attempt.isOverdue) return void run.attempt.renewed().then(this.#drive);
        const done = this.#carryOut(journal.next(performance.now()));
        if (done === "idle") break;
        if (done !== "more") return void done.then(this.#drive, this.#fail);
      }
    } catch (error) {
      this.#fail(error);
    }
    this.#driving = false;
    if (run.attempt.over) this.#quieten();
    else if (this.#poked) this.#poke();
  };

  readonly #fail = (error: unknown): void => this.run.attempt.fail(error);

  #carryOut(command: Command): Promise<unknown> | "more" | "idle" {
    const { run, journal } = this;
    switch (command.do) {
      case "load":
        return this.load();
      case "compare":
        return this.#compare(command.slots);
      case "deliver":
        if (run.stopsBefore && journal.isThrough && run.stopsBefore(command.entry)) {
          run.replayed(false);
          return "idle";
        }
        return this.#deliver(command.slot, command.entry);
      case "diverge":
        run.diverged(command);
        return "idle";
      case "go live":
        run.replayed(command.callsAnew);
        return "more";
      case "open": {
        const { slot, open } = command;
        return open(slot.callSeq).then((refusal) => journal.finished(slot, refusal));
      }
      case "start":
        void (command.slot.call as Work).run(command.tries).then((outcome) => {
          journal.finished(command.slot, outcome);
          this.#poke();
        });
        return "more";
      case "abort":
        command.work.abort(new DOMException(command.why, "AbortError"));
        return "more";
      case "write":
        return run.write(command.writes).then(() => journal.written(command.slots ?? []));
      case "check waits":
        return this.#checkWaits(command.request);
      case "close":
        this.#quieten();
        this.#onClose?.(command);
        return "idle";
      case "rest":
        run.rests();
        clearTimeout(this.#restTimer);
        if (Number.isFinite(command.ms)) this.#restTimer = setTimeout(this.#poke, command.ms);
        return "idle";
    }
  }

  async #compare(slots: Slot[]): Promise<void> {
    for (const slot of slots) {
      const call = slot.call as Waiting;
      slot.same = await call.isSame?.(this.journal.past.earlier(call) as Entry);
    }
  }

  async #deliver(slot: Slot, entry: Finished): Promise<void> {
    const { call } = slot;
    const { failures } = this.journal;
    let failed = false;
    // Reading a message may already make the next call.
    this.#reacting = true;
    this.isDelivering = true;
    try {
      // Also in the run that threw it, which would otherwise know more than its replays.
      if (entry.kind === "failure") {
        throw revive(decode(entry), {
          originals: entry.originals,
          namesakes: entry.namesakes,
          metNamesake: (namesake) => failures.metNamesake(entry, namesake),
        });
      }
      const value = await call.read(entry);
      const errors = call.errorsIn?.(value);
      if (errors?.length) failures.saw({ entry, errors, final: true });
      slot.promise?.resolve(value as never);
    } catch (error) {
      failed = true;
      const final = call.final === true && entry.kind === waitKeyOf(call).kind;
      // An answer or a message stays what it is, though its schema has thrown.
      if (final || entry.kind === "failure") failures.saw({ entry, errors: [error], final });
      slot.promise?.reject(error);
    }
    this.isDelivering = false;
    this.react();
    this.journal.delivered(slot, entry, failed, performance.now());
  }

  async #checkWaits(request: WaitRequest): Promise<void> {
    const { run, journal } = this;
    clearTimeout(this.#pollTimer);
    if (!request.park) this.#unlisten ??= run.attempt.onChange(this.recheck);
    const reply = await run.checkWaits(request);
    journal.checked(reply);
    if (run.attempt.over || reply.settled.length === request.open.length) return this.#quieten();

    // Messages are taken one at a time, so there may be more.
    if (reply.settled.length > 0 && request.open.some(({ kind }) => kind === "message"))
      journal.waits.due = true;
    this.#unlisten ??= run.attempt.onChange(this.recheck);
    const ms = Math.min(Math.max(reply.nextMs ?? POLL_MS, 0), POLL_MS);
    this.#pollTimer = setTimeout(this.recheck, ms);
  }

  #quieten(): void {
    clearTimeout(this.#restTimer);
    clearTimeout(this.#pollTimer);
    this.#unlisten?.();
    this.#unlisten = undefined;
  }
}
