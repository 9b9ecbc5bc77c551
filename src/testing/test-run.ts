import { TaskFailedError } from "../children/task-failed.js";
import type { Database } from "../db/database.js";
import { withPlainNumbers } from "../exact-json.js";
import { parseFileUri } from "../files/names.js";
import { findFile, listFiles, readBytes } from "../files/store.js";
import { callbackRoutes } from "../http/callbacks.js";
import { loadTools } from "../loader/load.js";
import type { Log } from "../log.js";
import { readLogs } from "../logs/store.js";
import { Messages } from "../messages/messages.js";
import { Operator } from "../operator/operator.js";
import type { TaskDetail } from "../operator/overview.js";
import { answerAs } from "../questions/approvals.js";
import type { Answer } from "../task/question.js";
import type { ToolResult } from "../task/result.js";
import { isFinal } from "../task/task.js";
import type { Catalog } from "../tools/catalog.js";
import type { Definition } from "../tools/to-tool.js";
import { LONGEST_WAIT_MS } from "../units.js";
import { ACTOR, type Engine, SETTINGS } from "./engine.js";
import { describeWaits, type OpenWait, readEnding, readOpenWaits } from "./pending.js";

/** The source of a run's tools, in its catalog. */
export const TOOLS = "the test";

/**
 * A task under test. A method that changes it resolves once the task and its children wait or end.
 */
export interface TestRun<Result = ToolResult> {
  readonly id: string;
  /** Moves the run's clock, which otherwise stands still. */
  advance(ms: number): Promise<void>;
  /** Answers a question of the task or of a child. The handler sees `by` as who answered. */
  answer(name: string, content?: object, options?: { by?: string }): Promise<void>;
  decline(name: string): Promise<void>;
  /** Signals the task, or the child that waits for this signal if the task does not. */
  signal(name: string, value?: unknown): Promise<void>;
  /** Signals every wait for this key, now or later. Returns false if the key has a value already. */
  signalKey(key: string, value?: unknown): Promise<boolean>;
  /**
   * Posts to a URL from `ctx.callbackUrl`, as JSON, or as a form if given `URLSearchParams` or
   * `FormData`. Returns false if it comes too late or a second time.
   */
  callBack(url: string, body?: unknown): Promise<boolean>;
  send(value: unknown): Promise<void>;
  cancel(): Promise<void>;
  /** Replaces the tools of these names, and replays the waiting tasks. Throws if one diverges. */
  deploy(...definitions: Definition[]): Promise<void>;
  /** Lets the task, or a child, go on after it has diverged. */
  proceed(): Promise<void>;
  /** Throws if the task still waits, and `TaskFailedError` if it has failed or was cancelled. */
  result(): Promise<Result>;
  /** The task as an operator sees it, with its questions, steps, history and logs. */
  show(): Promise<TaskDetail>;
  /**
   * Reads a file of the task by name, or any file by its URI. Emitted text is the file `output`.
   */
  file(nameOrUri: string): Promise<Buffer>;
  /** Runs SQL on the run's database. Rows have camelCase keys. */
  query<Row = Record<string, unknown>>(text: string, params?: unknown[]): Promise<Row[]>;
  /** Aborts what is still running, and drops the run's data. */
  close(): Promise<void>;
}

export function createTestRun(
  id: string,
  db: Database,
  engine: Engine,
  tools: Catalog,
  log: Log,
): TestRun {
  const operator = new Operator(db, SETTINGS, ACTOR);
  let closing: Promise<void> | undefined;

  async function findWait(kind: OpenWait["kind"], name: string): Promise<OpenWait | undefined> {
    const waits = (await readOpenWaits(db)).filter((wait) => wait.kind === kind);
    // A repeated question has a "#n" suffix, and a child's may be given as "<child id>/<name>".
    const namesOf = (wait: OpenWait) => [wait.name, wait.name?.replace(/#\d+$/, "")];
    return waits.find((wait) => namesOf(wait).includes(name.replace(`${wait.taskId}/`, "")));
  }

  async function refusal(what: string): Promise<Error> {
    const { status, statusMessage: message } = await readEnding(db, id);
    const state = isFinal(status)
      ? `It is already ${status}${message === null ? "." : `: ${message}`}`
      : describeWaits(await readOpenWaits(db), id);
    return new Error(`${what} ${state}`);
  }

  async function reply(name: string, answer: Answer, by = ACTOR): Promise<void> {
    // A step that comes before the question may still be running.
    if (!(await findWait("question", name))) await engine.settle({ patient: true });
    const question = await findWait("question", name);
    if (!question) throw await refusal(`The task has no open question "${name}".`);
    const visitor = { role: "host" as const, owner: by, actor: ACTOR, scopes: [] };
    await answerAs(db, visitor, question.taskId, question.name as string, () => answer);
    await engine.settle();
  }

  return {
    id,
    async advance(ms) {
      if (!(typeof ms === "number" && ms >= 0 && ms <= LONGEST_WAIT_MS))
        throw new Error(`advance needs a number of milliseconds, not ${ms}`);
      await engine.advance(ms);
    },
    answer: (name, content = {}, { by } = {}) =>
      reply(name, { action: "accept", content: content as Answer["content"] }, by),
    decline: (name) => reply(name, { action: "decline" }),
    async signal(name, value) {
      if (!(await operator.signal((await findWait("signal", name))?.taskId ?? id, name, value)))
        throw await refusal(`The signal "${name}" comes too late, or a second time.`);
      await engine.settle();
    },
    async signalKey(key, value) {
      const accepted = await operator.signalKey(key, value);
      await engine.settle();
      return accepted;
    },
    async callBack(url, body) {
      const isForm = body instanceof URLSearchParams || body instanceof FormData;
      const response = await callbackRoutes(db, SETTINGS, log).request(url, {
        method: "POST",
        body: isForm ? body : JSON.stringify(body),
        headers: isForm ? {} : { "content-type": "application/json" },
      });
      if (!response.ok)
        throw new Error(`The callback got HTTP ${response.status}: ${await response.text()}`);
      await engine.settle();
      return ((await response.json()) as { accepted: boolean }).accepted;
    },
    async send(value) {
      await new Messages(db, tools).send(id, value, ACTOR);
      await engine.settle();
    },
    async cancel() {
      if (!(await operator.cancel(id))) throw await refusal("The task cannot be cancelled.");
      await engine.settle();
    },
    async deploy(...definitions) {
      const changed = await loadTools(definitions);
      const kept = [...tools.values()].filter(({ name }) => !changed.get(name));
      await engine.deploy(() => tools.replace(TOOLS, [...kept, ...changed.values()]));
    },
    async proceed() {
      const { outcome } = await operator.changeMatching("proceed", { phase: "diverged" });
      if (outcome.count === 0) throw await refusal("The task has not diverged.");
      await engine.settle();
    },

    async result() {
      await engine.settle({ patient: !isFinal((await readEnding(db, id)).status) });
      const { status, statusMessage: message, result } = await readEnding(db, id);
      if (!isFinal(status)) throw await refusal("The task has no result yet.");
      if (result) return result;
      const error = new TaskFailedError(message ?? `The task was ${status}`, id, status);
      // Attach the handler's stack, so that the test runner shows where it threw.
      const stack = (await readLogs(db, id)).findLast((line) => line.stack !== null)?.stack;
      if (stack) error.cause = Object.assign(new Error(stack.split("\n")[0]), { stack });
      throw error;
    },
    show: () => operator.show(id).then(withPlainNumbers),
    async file(name) {
      const file = await findFile(
        db,
        { expired: true },
        parseFileUri(name) ?? { taskId: id, name },
      );
      if (file) return Buffer.from((file.size && (await readBytes(db, file, 0, file.size))) || []);
      const names = (await listFiles(db, id)).map((each) => each.name);
      throw new Error(`The task has no file "${name}". It has: ${names.join(", ") || "none"}`);
    },
    query: (text, params) => db.query(text, params),
    close() {
      closing ??= engine.stop().then(() => db.close());
      return closing;
    },
  };
}
