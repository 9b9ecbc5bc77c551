// What must hold of approvals, and of calls to other servers. No task has more than one of either.
import { noted } from "./record.js";
import { AMOUNTS } from "./tools/_sizes.js";

/** The approval's answer, as the history has it. */
function answerOf({ events }) {
  const isAnswer = ({ event, message }) => event === "answered" && !message.startsWith("connect-");
  const { actor, detail, at } = events.find(isAnswer) ?? {};
  return { action: detail?.action, by: actor?.replace("operator:", ""), at };
}

const agrees = (one, other) => one.action === other.action && one.by === other.by;

/** `made` has the notes of the effect that needs the approval. */
function* checkApproval(task, made) {
  const answer = answerOf(task);
  const said = `${answer.action} by ${answer.by}`;
  const votes = noted(task, "voted").flatMap(({ value }) => value);
  for (const vote of votes)
    if (vote.counted && !agrees(vote, answer))
      yield `approval: ${vote.by} was told that ${vote.action} counted, and the history has ${said}`;
  if (answer.action && !votes.some((vote) => agrees(vote, answer)))
    yield `approval: the history has ${said}, which nobody sent`;
  if (noted(task, "held").some(({ step, value }) => step === "ok" && !agrees(value, answer)))
    yield `approval: the handler got another answer than ${said}`;

  if (answer.action !== "accept") {
    if (made.length > 0) yield "declined: a call was made that nobody approved";
  } else if (made.some(({ at }) => new Date(at) < new Date(answer.at))) {
    yield "approval: a call was made before its approval";
  } else if (made.length === 0 && task.status === "completed") {
    yield "approval: it completed without the call that was approved";
  }
}

function* checkFailure(task, isForbidden) {
  const cause = task.status_message;
  const isRefused = isForbidden || answerOf(task).action === "decline";
  // These tools have few attempts, so lapses alone can use them up.
  const expected = isRefused ? /not sent|lease lapsed/ : /outcome unknown|lease lapsed/;
  if (task.tool.endsWith("quote") || !expected.test(cause)) yield `call: it failed with "${cause}"`;
  if (task.lapses === 0 && noted(task, "replied").length > 0)
    yield "call: the server's answer was lost, though no worker lost the task";
}

function* checkCall(task) {
  const { amount } = task.arguments;
  const received = noted(task, "received");
  const isForbidden = amount > AMOUNTS.large;
  if (task.tool.endsWith("pay") && received.length > 1)
    yield `twice: a call that is not safe to repeat was sent ${received.length} times`;
  if (isForbidden && received.length > 0) yield "declined: a call was sent that a rule forbids";
  const caller = task.tool.startsWith("http") ? undefined : task.owner;
  for (const { as } of received)
    if (as !== caller) yield `identity: a call of ${task.owner} was sent as ${as}`;
  if (amount === AMOUNTS.large) yield* checkApproval(task, received);
  if (task.status === "failed") yield* checkFailure(task, isForbidden);
  else if (noted(task, "replied").length === 0)
    yield `call: it is ${task.status}, and the server never replied`;
}

export function* checkCalls(task) {
  const { kind } = task.arguments;
  if (kind === "approval" || kind === "agent") yield* checkApproval(task, noted(task, "made"));
  if (kind !== "call") return;
  // Each bank puts the credential that it was given in its result.
  if (/credential\.\w/.test(JSON.stringify(task))) yield "leak: it holds a secret or a token";
  // What a resume has sent counts against its first task, which has the same notes.
  if (!task.origin_id) yield* checkCall(task);
  else if (task.status !== "failed")
    yield `resume: that of a refused or lost call is ${task.status}`;
}
