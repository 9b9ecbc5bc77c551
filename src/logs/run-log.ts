import { createHash, randomUUID } from "node:crypto";
import { setTimeout as delay } from "node:timers/promises";
import { inChunks } from "../db/chunks.js";
import { isOutage, messageWithCauses } from "../errors.js";
import { stackOf } from "../log.js";
import { OUTAGE_RETRY_MS } from "../queue/attempt.js";
import { Positions } from "../replay/position.js";
import type { Run } from "../replay/run.js";
import { fitText } from "../text.js";
import type { TaskLogger } from "../tools/context.js";
import { fieldsJson, messageText } from "./line.js";
import { MAX_LINES, Ration } from "./ration.js";
import { bytesOfLine, DROPPED, type NewLine, readKeptLines } from "./store.js";

type Level = NewLine["level"];

// Lines gather for this long, so that a handler's pace is not the database's.
const GATHER_MS = 100;
const MAX_STACK = 16_384;

/**
 * What one run of a handler logs. No lease fences it: what a handler says once it has been
 * cancelled is worth having too.
 */
export class RunLog {
  readonly logger: TaskLogger;
  readonly #positions: Positions;
  #ration: Ration | undefined;
  /** Lines that wait to be compared with those of earlier runs. */
  #unsorted: NewLine[] = [];
  #unsaved: NewLine[] = [];
  #newlyDropped = false;
  #timer: NodeJS.Timeout | undefined;
  #saving: Promise<void> = Promise.resolve();

  constructor(private readonly run: Run) {
    this.#positions = new Positions(run);
    if (run.attempt.task.runs === 0) this.#ration = new Ration([]);
    const at = (level: Level) => (message: unknown, fields?: unknown) =>
      this.#add(level, message, fields);
    this.logger = { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
  }

  /** Keeps the failure of a step, or with none, of the attempt. It is outside the limit. */
  failed(thrown: unknown, step: string | null): void {
    const what = step === null ? "The attempt" : `The step "${step}"`;
    const line = this.#line("error", messageText(`${what} failed: ${messageWithCauses(thrown)}`));
    this.#push({ ...line, step, stack: fitText(stackOf(thrown), MAX_STACK) });
  }

  /** Resolves once all that has been logged is stored, or given up. */
  flush(): Promise<void> {
    if (!this.#timer) return this.#saving;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#saving = this.#saving
      .then(() => this.#save())
      .catch((err) => this.run.warn({ err }, "some of the task's log lines could not be stored"));
    return this.#saving;
  }

  #add(level: Level, message: unknown, fields: unknown): void {
    const { step = null, seq, count } = this.#positions.next();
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
    const { host, tool } = this.run;
    if (!host.log.isLevelEnabled(level)) return;
    const about = { taskId, tool: tool.name, attempt, step: step ?? undefined };
    host.log[level]({ ...about, fields: fields ? JSON.parse(fields) : undefined }, message);
  }

  async #save(): Promise<void> {
    const { host, attempt } = this.run;
    if (!this.#ration) {
      const earlier = await this.#insist(() => readKeptLines(host.db, attempt.id));
      this.#ration = new Ration(earlier);
      for (const line of this.#unsorted.splice(0)) this.#sort(line, this.#ration);
    }
    const lines = this.#unsaved.splice(0);
    if (this.#newlyDropped) lines.push(this.#droppedLine(this.#ration));
    this.#newlyDropped = false;
    for (const { items } of inChunks(lines, bytesOfLine))
      await this.#insist(() => host.writeLogs(items));
  }

  #droppedLine({ dropped, droppedUntil }: Ration): NewLine {
    const count = dropped === 1 ? "1 line was" : `${dropped} lines were`;
    const line = this.#line("warn", `${count} dropped, past the limit of ${MAX_LINES} for a task.`);
    return { ...line, key: DROPPED, position: droppedUntil, fields: JSON.stringify({ dropped }) };
  }

  /** Outlasts a locked row or an outage, for as long as a lease would. */
  async #insist<Value>(send: () => Promise<Value | false>): Promise<Value> {
    const { host } = this.run;
    const until = performance.now() + host.settings.lease;
    while (performance.now() < until) {
      const value = await send().catch((error) =>
        isOutage(error) ? false : Promise.reject(error),
      );
      if (value !== false) return value;
      if (host.stopped) break;
      await delay(OUTAGE_RETRY_MS);
    }
    throw new Error("The database was down, or the task's row was locked");
  }
}
