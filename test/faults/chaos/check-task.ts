// What must hold of each task by itself.
import { isDeepStrictEqual } from "node:util";
import { KINDS } from "./kinds.js";
import { noted, stored } from "./record.js";
import { linesOfFile, STEP_TRIES } from "./tools/_sizes.js";

const UNFINISHED = ["queued", "running", "parked"];
/** For each event, the states that it may follow, and the state that it leaves. */
const MOVES = {
  created: [["absent"], "queued"],
  step_kept: [["queued"]],
  started: [["queued"], "running"],
  resumed: [["queued"], "running"],
  step_began: [["running"]],
  step_ended_late: [[...UNFINISHED, "final"]],
  step_saved: [["running"]],
  step_failed: [["running"]],
  asked: [["running"]],
  received: [["running"]],
  withdrawn: [["running"]],
  answered: [UNFINISHED],
  signalled: [UNFINISHED],
  timed_out: [UNFINISHED],
  message_sent: [UNFINISHED],
  message_unreceived: [["final"]],
  status_changed: [UNFINISHED],
  waiting: [["running"], "parked"],
  retrying: [["running"], "parked"],
  woken: [["parked"], "queued"],
  released: [["running"], "queued"],
  lease_lapsed: [["running"], "queued"],
  completed: [["running"], "final"],
  failed: [UNFINISHED, "final"],
  cancelled: [UNFINISHED, "final"],
};
const BY_THE_HOLDER = [
  "step_began",
  "step_saved",
  "step_failed",
  "asked",
  "received",
  "withdrawn",
  "waiting",
  "retrying",
  "released",
  "completed",
];

// The first two are made to. The others can meet their root's deadline before they are cancelled.
const MAY_FAIL = ["fragile", "call", "bough", "parked", "endless", "ask", "book"];

function* checkCaller(task, { n, kind, ids, end, ...told }) {
  const { ends = ["completed"], gives } = KINDS[kind];
  if (new Set(ids).size !== 1) yield `duplicate: one key or one resume gave ${ids}`;
  if (end && (end.status !== task.status || !isDeepStrictEqual(end.content, task.result?.content)))
    yield `changed: a caller was told ${end.status}, and the table has ${task.status}`;
  if (!ends.includes(task.status)) return yield `outcome: a ${kind} task is ${task.status}`;
  if (!task.result) return;

  const { n: number, got } = task.result.structuredContent;
  if (number !== n || (gives && !isDeepStrictEqual(got, gives(n))))
    yield `outcome: a ${kind} task gave ${JSON.stringify([number, got])}`;
  if (told.accepted) {
    const accepted = got.filter((each) => told.accepted.includes(each));
    if (new Set(got).size < got.length || !isDeepStrictEqual(accepted, told.accepted))
      yield `message: ${told.accepted} were accepted, and ${got} were received`;
  }
  for (const [way, accepted] of Object.entries(told.signals ?? {}))
    if (new Set([...accepted, ...got[way]]).size > 1)
      yield `signal: [${accepted}] was accepted, and its waits got [${got[way]}]`;
  const whole = { output: "one two three", lines: linesOfFile(n), distinct: 1 };
  if (told.files && !isDeepStrictEqual(told.files, whole))
    yield `file: its caller read ${JSON.stringify(told.files)}`;
}

/** Those that no caller started: children, alerts, the tasks of hooks and the runs of schedules. */
function* checkUncalled({ tool, status, arguments: { kind }, result, parent_id, scheduled_at }) {
  if (kind === "tick" && result?.structuredContent.got !== scheduled_at.toISOString())
    yield `schedule: the run for ${scheduled_at.toISOString()} did not complete with that time`;
  if (["alert", "announce"].includes(tool) && status !== "completed")
    yield `outcome: an ${tool} task is ${status}`;
  if (parent_id && status === "failed" && !MAY_FAIL.includes(kind))
    yield `outcome: a ${kind} child is failed`;
}

function* checkHistory(task) {
  const isMadeWaiting = task.parent_index !== null || task.undo_of;
  const turnEvent = isMadeWaiting ? "woken" : task.retry_of && "waiting";
  let state = "absent";
  let holder: object;
  for (const [index, entry] of task.events.entries()) {
    const { event, actor, message } = entry;
    // A map's child, an undo and a retry may have to wait for their turn.
    if (index === 1 && event === turnEvent) {
      state = MOVES[event][1];
      continue;
    }
    const [from = [], to = state] = MOVES[event] ?? [];
    if (BY_THE_HOLDER.includes(event) || (event === "failed" && actor.startsWith("worker:"))) {
      const wrote =
        event === "step_saved"
          ? stored(task, message)
          : event === "completed" && task.result?.structuredContent;
      const isHolder = state === "running" && actor === holder.actor;
      if (
        !isHolder ||
        (wrote?.pid && (wrote.attempt !== holder.attempt || !actor.includes(`:${wrote.pid}:`)))
      )
        yield `stale: ${event} by ${actor}, which did not hold the task`;
    }
    if (!from.includes(state)) yield `path: ${event} while ${state}`;
    if (event === "started" || event === "resumed") holder = entry;
    state = to;
  }
  const last = task.events.at(-1);
  if (state !== "final" || last.status !== task.status || last.attempt !== task.attempt)
    yield `path: the history ends ${state}, and the task is ${task.status}`;
}

/** It ends the name of an agent's model call. */
const PROMPT_HASH = /-[0-9a-f]{12}$/;

function* checkSteps(task) {
  const seenIn = new Set();
  for (const { did, step, value, attempt } of task.notes) {
    const saved = task.events.find(
      ({ event, message }) =>
        ["step_saved", "step_kept"].includes(event) && message.replace(PROMPT_HASH, "") === step,
    );
    if (did === "ran" && (saved?.attempt < attempt || seenIn.has(`${step} ${attempt}`)))
      yield `rerun: the stored step ${step} ran again in attempt ${attempt}`;
    if (did === "saw" || did === "held") seenIn.add(`${step} ${attempt}`);
    if (did === "saw" && !isDeepStrictEqual(value, stored(task, step)))
      yield `stale: attempt ${attempt} went on with a value of ${step} that is not the stored one`;
  }

  const committed = task.steps.filter(
    ({ value }) => value?.gave === "row" && value.task === task.id,
  );
  const expected = committed.map(({ name }) => name).sort();
  const rows = task.rows.filter((row) => !row.startsWith("undo ")).sort();
  if (!isDeepStrictEqual(rows, expected))
    yield `row: it has the rows [${rows}], and the transactions [${expected}]`;
}

/** A try is repeated only when its worker lost the task before the failure was stored. */
function* checkTries(task) {
  const ran = noted(task, "ran").length;
  const cutShort = task.lapses + task.events.filter(({ event }) => event === "released").length;
  if (ran < STEP_TRIES || ran > STEP_TRIES + cutShort)
    yield `tries: a step of ${STEP_TRIES} tries ran ${ran} times, and ${cutShort} were cut short`;
  if (task.failures > task.lapses) yield "tries: a step's own try used an attempt";
}

export function* checkTask(task) {
  for (const { value } of noted(task, "told")) yield* checkCaller(task, value);
  yield* checkUncalled(task);
  yield* checkHistory(task);
  yield* checkSteps(task);
  if (task.arguments.kind === "tries") yield* checkTries(task);
}
