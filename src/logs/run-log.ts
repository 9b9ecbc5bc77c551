import { createHash, randomUUID } from "node:crypto";
import pLimit from "p-limit";
import { inChunks } from "../db/chunks.js";
import { persist } from "../db/persist.js";
import { messageWithCauses } from "../errors.js";
import { stackOf } from "../log.js";
import type { Attempt } from "../queue/attempt.js";
import { isFirstRun } from "../queue/store.js";
import { fitText } from "../text.js";
import type { TaskLogger } from "../tools/context.js";
import { fieldsJson, messageText } from "./line.js";
import { MAX_LINES, Ration } from "./ration.js";
import { bytesOfLine, DROPPED, type LogWriter, type NewLine, readKeptLines } from "./store.js";

type Level = NewLine["level"];

/**
 * Where in its handler a call without a name was made. A step's function is never replayed, so
 * what it does is always new. Outside steps, `seq` is the place of the last outcome that the handler
 * got, and `count` numbers the calls since then from 1. Both are the same in every replay.
 */
export type Position =
  | { step: string; seq?: undefined; count?: undefined }
  | { step?: undefined; seq: number; count: number };

/** The run of a handler that logs. */
interface Source {
  readonly attempt: Attempt;
  warn(fields: object, line: string): void;
}

// Lines are collected for this long, so that logging never waits for the database.
const GATHER_MS = 100;
const MAX_STACK = 16_384;

/**
 * What one run of a handler logs. The writes need no lease, since lines logged after a cancel are
 * worth keeping too.
 */
export class RunLog {
  readonly logger: TaskLogger;
  #ration: Ration | undefined;
  /** Lines that wait to be compared with those of earlier runs. */
  #unsorted: NewLine[] = [];
  #unsaved: NewLine[] = [];
  #newlyDropped = false;
  #timer: NodeJS.Timeout | undefined;
  readonly #inOrder = pLimit(1);
  #saving: Promise<void> | undefined;

  constructor(
    private readonly run: Source,
    private readonly positions: { next(): Position },
    private readonly write: LogWriter,
  ) {
    if (isFirstRun(run.attempt.task)) this.#ration = new Ration([]);
    const at = (level: Level) => (message: unknown, fields?: unknown) =>
      this.#add(level, message, fields);
    this.logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  }

  /**
   * Logs the failure of a step, or of the attempt if `step` is null. The limit on lines does not
   * apply.
   */
  failed(thrown: unknown, step: string | null): void {
    const what = step === null ? "The attempt" : `The step "${step}"`;
    const line = this.#line("error", messageText(`${what} failed: ${messageWithCauses(thrown)}`));
    this.#push({ ...line, step, stack: fitText(stackOf(thrown), MAX_STACK) });
  }

  /** Resolves once all that has been logged is stored, or given up. */
  flush(): Promise<void> | undefined {
    if (!this.#timer) return this.#saving;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#saving = this.#inOrder(() => this.#save()).catch((err) =>
      this.run.warn({ err }, "some of the task's log lines could not be stored"),
    );
    return this.#saving;
  }

  #add(level: Level, message: unknown, fields: unknown): void {
    const { step = null, seq, count } = this.positions.next();
    const line = { ...this.#line(level, messageText(message)), step, fields: fieldsJson(fields) };
    if (seq === undefined) {
      this.#print(line);
    } else {
      line.position = [seq, count];
      const said = `${line.position} ${level} ${line.message} ${line.fields}`;
      line.key = createHash("sha256").update(said).digest("base64url").slice(0, 22);
    }
    this.#push(line);
  }

  #line(level: Level, message: string): NewLine {
    const { id: taskId, attempt } = this.run.attempt.task;
    const blank = { step: null, fields: null, stack: null, position: null };
    return { taskId, attempt, at: new Date(), level, message, key: randomUUID(), ...blank };
  }

  #push(line: NewLine): void {
    this.#timer ??= setTimeout(() => this.flush(), GATHER_MS);
    if (this.#ration) this.#sort(line, this.#ration);
    else this.#unsorted.push(line);
  }

  #sort(line: NewLine, ration: Ration): void {
    if (ration.isReplay(line)) return;
    if (line.position) this.#print(line);
    if (line.stack !== null || ration.take(line)) this.#unsaved.push(line);
    else this.#newlyDropped = true;
  }

  #print({ taskId, attempt, step, level, message, fields }: NewLine): void {
    const { host, task } = this.run.attempt;
    if (!host.log.isLevelEnabled(level)) return;
    const about = { taskId, tool: task.tool, attempt, step: step ?? undefined };
    host.log[level]({ ...about, fields: fields ? JSON.parse(fields) : undefined }, message);
  }

  async #save(): Promise<void> {
    const { host, id } = this.run.attempt;
    if (!this.#ration) {
      const earlier = await this.#insist(() => readKeptLines(host.db, id));
      this.#ration = new Ration(earlier);
      for (const line of this.#unsorted.splice(0)) this.#sort(line, this.#ration);
    }
    const lines = this.#unsaved.splice(0);
    if (this.#newlyDropped) lines.push(this.#droppedLine(this.#ration));
    this.#newlyDropped = false;
    for (const { items } of inChunks(lines, bytesOfLine))
      await this.#insist(async () => (await this.write(items)) || undefined);
  }

  #droppedLine({ dropped, droppedUntil }: Ration): NewLine {
    const count = dropped === 1 ? "1 line was" : `${dropped} lines were`;
    const line = this.#line("warn", `${count} dropped, past the limit of ${MAX_LINES} for a task.`);
    return { ...line, key: DROPPED, position: droppedUntil, fields: JSON.stringify({ dropped }) };
  }

  /** Retries through a locked row or an outage, for the length of one lease. */
  async #insist<Value>(send: () => Promise<Value | undefined>): Promise<Value> {
    const { host } = this.run.attempt;
    const until = performance.now() + host.settings.lease;
    const value = await persist(send, () => !host.stopped && performance.now() < until);
    if (value !== undefined) return value;
    throw new Error("The database was down, or the task's row was locked");
  }
}
