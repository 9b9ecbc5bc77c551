// Compares what clients were told, and what handlers did, with the tables and the history.
import { isDeepStrictEqual } from "node:util";
import { FINAL } from "./client.js";

const UNFINISHED = ["queued", "running", "parked"];
/** For each event, the states that it may follow, and the state that it leaves. */
const MOVES = {
  created: [["absent"], "queued"],
  started: [["queued"], "running"],
  resumed: [["queued"], "running"],
  step_saved: [["running"]],
  asked: [["running"]],
  answered: [UNFINISHED],
  status_changed: [UNFINISHED],
  waiting: [["running"], "parked"],
  retrying: [["running"], "parked"],
  woken: [["parked"], "queued"],
  released: [["running"], "queued"],
  lease_lapsed: [["running"], "queued"],
  completed: [["running"], "final"],
  failed: [["running"], "final"],
  cancelled: [UNFINISHED, "final"],
};
const BY_THE_HOLDER = [
  "step_saved",
  "asked",
  "waiting",
  "retrying",
  "released",
  "completed",
  "failed",
];
const ENDINGS = { doomed: ["failed"], cancel: ["cancelled", "completed"] };

function groupBy(rows, key) {
  const groups = new Map();
  for (const row of rows) groups.get(row[key])?.push(row) ?? groups.set(row[key], [row]);
  return groups;
}

function* checkClient({ n, kind, ids, states, errors }, task) {
  for (const error of errors) yield `refused: ${error}`;
  if (new Set(ids).size !== 1) yield `duplicate: one idempotency key gave ${ids}`;
  if (!task) return yield "lost: acknowledged, and not in the table";
  if (!(ENDINGS[kind] ?? ["completed"]).includes(task.status))
    yield `outcome: a ${kind} task is ${task.status}`;
  if (task.result && task.result.structuredContent.n !== n) yield "outcome: another task's result";
  for (const { status, result } of states.filter((state) => FINAL.includes(state.status))) {
    if (status !== task.status || !isDeepStrictEqual(result?.content, task.result?.content))
      yield `changed: a client was told ${status}, and the table has ${task.status}`;
  }
}

function* checkHistory(task, events, steps) {
  let state = "absent";
  let holder: object;
  for (const entry of events) {
    const { event, actor, message } = entry;
    const [from = [], to = state] = MOVES[event] ?? [];
    if (BY_THE_HOLDER.includes(event)) {
      const wrote =
        event === "step_saved"
          ? steps.find(({ name }) => name === message)?.value
          : event === "completed" && task.result.structuredContent;
      const isHolder = state === "running" && actor === holder.actor;
      if (
        !isHolder ||
        (wrote && (wrote.attempt !== holder.attempt || !actor.includes(`:${wrote.pid}:`)))
      )
        yield `stale: ${event} by ${actor}, which did not hold the task`;
    }
    if (!from.includes(state)) yield `path: ${event} while ${state}`;
    if (event === "started" || event === "resumed") holder = entry;
    state = to;
  }
  const last = events.at(-1);
  if (state !== "final" || last.status !== task.status || last.attempt !== task.attempt)
    yield `path: the history ends ${state}, and the task is ${task.status}`;
}

function* checkSteps(events, steps, witnessed) {
  const seenIn = new Set();
  for (const { did, step, value, attempt } of witnessed) {
    const saved = events.find(({ event, message }) => event === "step_saved" && message === step);
    if (did === "ran" && (saved?.attempt < attempt || seenIn.has(`${step} ${attempt}`)))
      yield `rerun: the stored step ${step} ran again in attempt ${attempt}`;
    if (did !== "saw") continue;
    seenIn.add(`${step} ${attempt}`);
    if (!isDeepStrictEqual(value, steps.find(({ name }) => name === step)?.value))
      yield `stale: attempt ${attempt} went on with a value of ${step} that is not the stored one`;
  }
}

/** Returns the violations, each of which begins with its kind. */
export function check({ told, tasks, events, steps, witnessed }) {
  const byId = new Map(tasks.map((task) => [task.id, task]));
  const groups = [groupBy(events, "task_id"), groupBy(steps, "task_id"), groupBy(witnessed, "id")];
  const naming = (id, violations) => [...violations].map((violation) => `${violation} (${id})`);
  return [
    ...told.flatMap((each) => naming(each.ids[0], checkClient(each, byId.get(each.ids[0])))),
    ...tasks.flatMap((task) => {
      const [history, stored, did] = groups.map((group) => group.get(task.id) ?? []);
      return naming(task.id, [
        ...checkHistory(task, history, stored),
        ...checkSteps(history, stored, did),
      ]);
    }),
  ];
}
