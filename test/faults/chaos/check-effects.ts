// A task's effects must be those of one branch: finished or undone, shipped or refunded.
import { isDeepStrictEqual } from "node:util";
import { noted, stored } from "./record.js";

/** The calls of an order, in the order in which it makes them. */
const ORDER = ["reserve", "charge", "book", "ship"];

function* checkFinished(task, effects) {
  for (const { step } of noted(task, "undid")) yield `undo: it finished, and ${step} was undone`;
  if (task.undos.length > 0 || task.rows.includes("undo reserve"))
    yield "undo: it finished, and has an undo";
  for (const step of ORDER.slice(1))
    if (!effects.some((effect) => effect.step === step))
      yield `undo: it finished without the effect of ${step}`;
}

function* checkUndone(task, effects) {
  const undid = noted(task, "undid");
  const began = task.events.filter(({ event }) => event === "step_began").map((e) => e.message);
  const expected = began.length > 0 ? ["completed"] : [];
  if (!isDeepStrictEqual(task.undos, expected))
    yield `undo: it began [${began}], and its undos are [${task.undos}]`;

  for (const { step, value } of effects) {
    const keys = undid.filter((each) => each.step === step).map((u) => u.value.idempotencyKey);
    if (!keys.includes(value.idempotencyKey)) yield `undo: the effect of ${step} was not undone`;
  }
  const count = (name) => task.rows.filter((row) => row === name).length;
  if (count("reserve") !== count("undo reserve")) yield `undo: it has the rows [${task.rows}]`;

  for (const { step, value } of undid) {
    if (!began.includes(step)) yield `undo: ${step} was undone, and had not begun`;
    const own = value.idempotencyKey && stored(task, step);
    if (own && !isDeepStrictEqual(value.value, own))
      yield `undo: that of ${step} did not get the step's value`;
  }
  // A worker that wakes may repeat an undo late, so only the first run of each counts.
  const order = [...new Set(undid.map(({ step }) => step))];
  const latestFirst = ORDER.filter((step) => order.includes(step)).reverse();
  if (!isDeepStrictEqual(order, latestFirst)) yield `undo: they ran in the order [${order}]`;
}

function* checkOrder(task) {
  const hasFinished = task.status === "completed" && !task.result.isError;
  yield* (hasFinished ? checkFinished : checkUndone)(task, noted(task, "effect"));
}

function* checkRefund(task) {
  const isRefunded = noted(task, "took").some(({ step }) => step === "refunded");
  if (isRefunded && stored(task, "ship")) yield "refund: it was both shipped and refunded";
  if (isRefunded !== (task.status === "failed"))
    yield `refund: it is ${task.status}, and was ${isRefunded ? "" : "not "}refunded`;
  if (task.events.some(({ event }) => event === "retrying"))
    yield "refund: it got another attempt after its refund";
}

/** Its branch ends in a sleep, and by then the question must have been answered or withdrawn. */
function* checkContest({ events }) {
  const branch = events.findIndex(({ message }) => message?.startsWith("after "));
  const sleep = events.findIndex(({ event }, index) => index > branch && event === "waiting");
  const question = events.slice(0, sleep).findLast(({ message }) => message === "n");
  if (question?.event === "asked") yield "loser: a question that lost its race stayed open";
}

export function* checkEffects(task) {
  const branches = new Set(noted(task, "took").map(({ step }) => step));
  if (branches.size > 1) yield `branch: it took both ${[...branches].join(" and ")}`;

  const held = new Map();
  for (const { step, value } of noted(task, "held")) {
    if (held.has(step) && !isDeepStrictEqual(held.get(step), value))
      yield `branch: its runs saw different values of ${step}`;
    held.set(step, value);
  }

  const { kind } = task.arguments;
  if (kind?.endsWith("order") && !task.undo_of) yield* checkOrder(task);
  if (kind === "refund") yield* checkRefund(task);
  if (kind === "contest") yield* checkContest(task);
  const mayNotResume = kind === "refund" || kind === "failed order";
  if (mayNotResume && noted(task, "told").some(({ value }) => value.resumed))
    yield "resume: it was resumed after its effects were taken back";
}
