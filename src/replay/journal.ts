// Whatever a handler has seen, every later run sees again, in the same order. So an outcome is
// stored with its place before the handler gets it, and the handler gets one outcome in each turn
// of the event loop: all that follows from one is done before the next.

import { setImmediate as nextTurn } from "node:timers/promises";
import { inChunks } from "../db/chunks.js";
import { Blame } from "./blame.js";
import { type Call, CallPromise, decode, type Finished, isWork } from "./call.js";
import { revive } from "./failure.js";
import { OpenWaits, type WaitsOwner } from "./open-waits.js";
import { Order } from "./order.js";
import { type Pending, PendingCalls } from "./pending.js";
import type { Entry, Write } from "./store.js";

// Waits that are older than the last outcome may have lost a Promise.race, and then the handler is
// not waiting for them. It gets this long to show that, before its task is parked.
const LINGER_MS = 200;
const SIBLING_LEASES = 4;

interface Closing {
  failed: boolean;
  /** An awaited step that was called before this many outcomes has lost a race, and is aborted. */
  passed: number;
  done(): void;
}

/** What a journal needs of its run. */
export interface JournalOwner extends WaitsOwner {
  /** The handler awaits something of ours outside the journal, and must get no outcome meanwhile. */
  readonly held: boolean;
  load(): Promise<Entry[]>;
  write(writes: Write[]): Promise<unknown>;
  /** `late` names a call that came while the task was being parked. */
  parked(late: string | undefined): void;
  mustReplay(settled: Entry[]): boolean;
}

/** The steps and waits of one run of a handler. */
export class Journal {
  /** The place of the last outcome that the handler got. */
  lastSeq = -1;
  /** Stored with the first step or wait. */
  readonly prelude: Write[] = [];
  readonly #pending = new PendingCalls();
  readonly #waits: OpenWaits;
  readonly #blame = new Blame();
  #order: Order | undefined;
  #loading: Promise<Order> | undefined;
  #calls = 0;
  #outcomes = 0;
  #lastWaitOutcome = 0;
  #parkAfter = 0;
  #due = false;
  #pumping = false;
  #timer: NodeJS.Timeout | undefined;
  #closing: Closing | undefined;

  constructor(private readonly run: JournalOwner) {
    this.#waits = new OpenWaits(run, this.poke);
  }

  get bytes(): number {
    return this.#order?.bytes ?? 0;
  }

  load(): Promise<Order> {
    this.#loading ??= this.run.load().then((entries) => {
      this.#order = new Order(entries);
      return this.#order;
    });
    return this.#loading;
  }

  add<Value>(call: Call): CallPromise<Value> {
    const withdraw = (): void => this.#withdraw(pending);
    const state = { call, after: this.#outcomes, awaited: false, withdrawn: false, withdraw };
    const pending = state as Pending;
    return CallPromise.of<Value>(pending, (resolve, reject) => {
      if (this.#closing) return;
      pending.resolve = resolve as Pending["resolve"];
      pending.reject = reject;
      this.#calls++;
      this.#pending.add(pending);
      this.poke();
    });
  }

  /** A `seq` for a step that stores itself. Null if another call could settle before it. */
  takeSolePlace(): number | null {
    return this.#order && this.#pending.size === 1 && !this.#pumping ? this.#order.nextSeq++ : null;
  }

  readonly poke = (): void => {
    this.#due = true;
    if (!this.#pumping) void this.#pump();
  };

  /** Goes on under a new lease. */
  resume(): void {
    this.#waits.due = true;
    this.poke();
  }

  /** Stops listening, and tells the running steps why. */
  abort(reason: Error): void {
    clearTimeout(this.#timer);
    this.#waits.pause();
    this.#pending.abort(reason);
  }

  /**
   * Call it when the handler has ended. It resolves once the running steps are stored, except those
   * that lost a race. Returns whether the handler threw a failure that has had all its tries.
   */
  async close(ending: { thrown: unknown } | undefined): Promise<boolean> {
    // One failure ends a Promise.all, whose other steps are still worth having.
    const blamed = ending && this.#blame.writes(ending.thrown, this.#calls, -1).length > 0;
    const passed = blamed ? this.#lastWaitOutcome : this.#outcomes;
    const { host } = this.run.attempt;
    // But such a step may as well have lost a race, and never end.
    const lift = blamed && host.timeLimit(SIBLING_LEASES * host.settings.lease, this.#giveUp);
    await new Promise<void>((done) => {
      this.#closing = { failed: ending !== undefined, passed, done };
      this.poke();
    });
    if (lift) lift();
    if (!ending) return false;
    const { lastUnasked } = await this.load();
    await this.#write(this.#blame.writes(ending.thrown, this.#calls, lastUnasked));
    return this.#blame.find(ending.thrown)?.final ?? false;
  }

  async #pump(): Promise<void> {
    this.#pumping = true;
    while (this.#due) {
      await nextTurn();
      this.#due = false;
      if (this.run.attempt.over || this.run.held) break;
      if (await this.#advance()) this.#due = true;
    }
    this.#pumping = false;
  }

  /** Does the most urgent thing, and returns whether there may be more. */
  async #advance(): Promise<boolean> {
    const idle = this.#pending.size === 0 && !this.#waits.due;
    if (idle && !this.#closing) return false;
    const order = this.#order ?? (await this.load());
    if (this.#closing) order.stopWaiting();

    // Nothing new begins until the handler has seen again all that it saw before.
    const next = order.next(this.#isAsked);
    if (typeof next === "number") return this.#pokeIn(next);
    if (next) return this.#deliver(next);
    // Only now, so that the failures stored beside the one thrown are blamed with it.
    if (this.#closing) this.#dropPassed(this.#closing);
    if (this.#pending.unbegun.size > 0) return this.#begin(order);
    if (this.#pending.finished.length > 0) return this.#store(order);

    if (this.#closing) this.#dropWaits(this.#closing);
    const { toStart, running } = this.#pending;
    const waitsOnly = this.#waits.size > 0 && toStart.size + running.size === 0;
    const lingerMs = waitsOnly ? this.#parkAfter - performance.now() : Infinity;
    // Waits open before steps start, so that a sleep beside a step runs from its call.
    if (this.#waits.due || lingerMs <= 0) return this.#checkWaits(order, lingerMs <= 0);
    for (const pending of toStart) void this.#start(pending, order);
    if (this.#pending.size === 0) this.#closing?.done();
    return waitsOnly && this.#pokeIn(lingerMs);
  }

  readonly #isAsked = ({ kind, name }: Entry): boolean => {
    const call = this.#pending.byName.get(name)?.call;
    return call !== undefined && (kind === call.kind || kind === "failure");
  };

  async #deliver(entry: Finished): Promise<true> {
    const pending = this.#pending.byName.get(entry.name) as Pending;
    const { call } = pending;
    this.#pending.forget(pending);
    try {
      if (entry.kind === "failure") throw entry.thrown ? entry.thrown.error : revive(decode(entry));
      const value = await call.read(entry);
      pending.resolve(value);
      if (!isWork(call)) this.#lastWaitOutcome = this.#outcomes + 1;
    } catch (error) {
      const final = call.final === true && entry.kind === (isWork(call) ? "failure" : call.kind);
      // An answer or a message stays what it is, though its schema has thrown.
      if (final || entry.kind === "failure")
        this.#blame.saw({ entry, error, final, calls: this.#calls });
      pending.reject(error);
    }
    this.#outcomes++;
    this.lastSeq = entry.seq as number;
    this.#parkAfter = performance.now() + LINGER_MS;
    return true;
  }

  async #begin(order: Order): Promise<true> {
    if (this.prelude.length > 0) await this.#write([]);
    for (const pending of [...this.#pending.unbegun]) {
      if (!this.#pending.unbegun.delete(pending)) continue;
      const { call } = pending;
      const stored = order.find(call);
      if (isWork(call)) {
        const failure = order.find({ kind: "failure", name: call.name });
        if (stored) this.#pending.finished.push({ ...stored, stored: true });
        else if (failure?.state === "waiting") this.#backOff(failure);
        else this.#pending.toStart.add(pending);
      } else {
        const { kind, name, open } = call;
        const refusal = typeof open === "function" && !stored ? await open() : undefined;
        if (refusal) this.#pending.finished.push(refusal);
        else this.#waits.add(typeof open === "function" ? { kind, name } : open);
        if (pending.withdrawn) this.#waits.withdraw(name, undefined);
        if (pending.after === this.#outcomes) this.#parkAfter = 0;
      }
    }
    return true;
  }

  async #start(pending: Pending, order: Order): Promise<void> {
    const { call } = pending;
    this.#pending.toStart.delete(pending);
    if (!isWork(call)) return;
    this.#pending.running.add(pending);
    const finished = await call.run(order.find({ kind: "failure", name: call.name })?.tries ?? 0);
    if (!this.#pending.running.delete(pending)) return;
    if (finished.seq === null) this.#pending.finished.push(finished);
    else order.add(finished);
    this.poke();
  }

  async #store(order: Order): Promise<true> {
    const [chunk] = inChunks(this.#pending.finished, ({ value }) => value?.length ?? 0);
    const entries = this.#pending.finished.splice(0, chunk?.items.length);
    for (const entry of entries) if (entry.state === "done") entry.seq = order.nextSeq++;
    await this.#write(entries.map((entry) => (entry.stored ? { ...entry, value: null } : entry)));
    for (const entry of entries) {
      order.add(entry);
      if (entry.state === "waiting" && this.#pending.byName.has(entry.name)) this.#backOff(entry);
    }
    return true;
  }

  #backOff({ kind, name }: Entry): void {
    this.#waits.add({ kind, name });
    this.#parkAfter = 0;
  }

  async #checkWaits(order: Order, park: boolean): Promise<boolean> {
    const { settled, parked } = await this.#waits.check(order.nextSeq, park);
    for (const entry of settled) {
      const pending = this.#pending.byName.get(entry.name);
      order.add(entry);
      if (pending && entry.state === "again") this.#pending.toStart.add(pending);
    }
    const { attempt } = this.run;
    if (parked) {
      this.run.parked(this.#pending.unbegun.values().next().value?.call.name);
    } else if (this.run.mustReplay(settled) && !this.#pending.working && !this.#closing) {
      this.#waits.pause();
      attempt.end({ kind: "handed back" });
    }
    return !attempt.over;
  }

  #withdraw(pending: Pending): void {
    const { call } = pending;
    if (this.#pending.byName.get(call.name) !== pending) return;
    pending.withdrawn = true;
    this.#pending.drop(pending, "It has lost a ctx.race");
    this.#order?.skip(call.name);
    const left = this.#order?.find(isWork(call) ? { kind: "failure", name: call.name } : call);
    this.#waits.withdraw(call.name, left?.state === "waiting" ? left : undefined);
    this.poke();
  }

  readonly #giveUp = (): void => {
    if (this.#closing) this.#closing.passed = this.#outcomes;
    this.poke();
  };

  #dropPassed({ passed }: Closing): void {
    for (const pending of this.#pending.byName.values()) {
      const { call, awaited, after } = pending;
      const needed = isWork(call) ? !awaited || after >= passed : call.detached;
      if (!needed) this.#pending.drop(pending, "The handler has ended without it");
    }
  }

  /** After the handler's end only a step's next try is waited for, and not after a failure. */
  #dropWaits({ failed }: Closing): void {
    const { byName, running, toStart } = this.#pending;
    for (const pending of byName.values()) {
      const waiting = !running.has(pending) && !toStart.has(pending);
      if (waiting && (failed || !isWork(pending.call))) this.#pending.forget(pending);
    }
    this.#waits.keepOnly(byName);
  }

  async #write(writes: Write[]): Promise<void> {
    const all = [...this.prelude.splice(0), ...writes];
    if (all.length > 0) await this.run.write(all);
  }

  #pokeIn(ms: number): false {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(this.poke, ms);
    return false;
  }
}
