import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { answerQuestion, cancelTask, completeTask, failTask, setStatus } from "../store/change.js";
import type { Database } from "../store/database.js";
import { listTasks } from "../store/list.js";
import { createReader, readArguments, readTasks } from "../store/read.js";
import { countUnfinished, createSubmitter } from "../store/submit.js";
import { encodePayload } from "../task/payload.js";
import { errorTextOf } from "../task/result.js";
import { fitText } from "../task/text.js";
import { createAllowance } from "./allowance.js";
import type { TaskRecords } from "./records.js";
import { Watcher } from "./watcher.js";

/** Tasks kept in the taskledger schema. */
export function ledgerRecords(db: Database, settings: Settings, log: Log): TaskRecords {
  const { maxUnfinishedTasks: limit, maxResultSize, maxStatusMessage } = settings;
  const submit = createSubmitter(db);
  const read = createReader(db);
  const allowed = createAllowance(limit, (owner) => countUnfinished(db, owner, limit));
  const watcher = new Watcher((keys) => readTasks(db, keys, false), log);
  let listening = false;

  return {
    async create(tool, { caller, ...request }) {
      return submit({
        ...request,
        tool: tool.name,
        owner: caller.owner,
        scopes: caller.scopes,
        actor: caller.owner,
        outside: !tool.run,
        maxUnfinished: (await allowed(caller.owner)) ? undefined : limit,
      });
    },
    get: (id, owner, withResult) => read({ id, owner }, withResult),
    argumentsOf: (task) => readArguments(db, task),
    list: (owner, cursor) => listTasks(db, owner, cursor),

    async update(id, owner, { status, message, result }) {
      const target = { id, owner, actor: owner };
      const cause = message ?? (status === "failed" && result ? errorTextOf(result) : undefined);
      const fitted = cause === undefined ? null : fitText(cause, maxStatusMessage);
      const resultJson = result && encodePayload(result, "The result", maxResultSize);
      if (status === "cancelled") return cancelTask(db, target);
      if (status === "failed") return failTask(db, target, fitted, resultJson);
      if (status === "completed") return completeTask(db, target, resultJson ?? '{"content":[]}');
      return setStatus(db, target, status, fitted);
    },
    answer: ({ id, owner }, name, answer) =>
      answerQuestion(db, { id, owner, actor: owner }, name, answer),

    watch(task, listener) {
      // Not before: a process that only submits needs no listening connection.
      if (!listening)
        for (const kind of ["changed", "ended"] as const) db.hints.on(kind, watcher.hint);
      listening = true;
      return watcher.watch(task, listener);
    },
    close: () => watcher.stop(),
  };
}
