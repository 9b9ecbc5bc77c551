// Puts a task's questions to a 2026 client as the result of a plain call, which it then retries.
import { LedgerError } from "../../errors.js";
import { sortAnswers } from "../../questions/form.js";
import { toInputRequests } from "../../task/extension-task.js";
import { isDismissal } from "../dismissal.js";
import type { McpRequest, Service } from "../request.js";
import { type Call, type Hold, waitAgain } from "../waiting-call.js";
import { encodeState, type Round } from "./request-state.js";

// The official client fails a call after more rounds. So we send a receipt then, and task_wait
// starts a new count.
const MAX_ROUNDS = 10;

export function nextRound(
  { settings }: Service,
  call: Call,
  { inputResponses, state: { rounds, answers, task: earlier } }: Round,
): Call["nextRound"] {
  return ({ questions }, task) => {
    if (settings.builtinTools && rounds >= MAX_ROUNDS) return undefined;
    if (earlier && questions.some(({ name }) => isDismissal(inputResponses[name])))
      return undefined;
    const asked = questions.map((question) => {
      const { refusal } = sortAnswers([question], earlier ? inputResponses : {});
      return refusal
        ? { ...question, message: `${question.message} (${refusal.message})` }
        : question;
    });
    return {
      resultType: "input_required",
      inputRequests: toInputRequests(asked),
      requestState: encodeState(call, {
        rounds: rounds + 1,
        // Kept in case the call has to start another task.
        answers: call.request.answers ? Object.fromEntries(call.request.answers) : answers,
        task,
      }),
    };
  };
}

/** Stores a retry's answers and goes on waiting. Undefined if an equal call has taken its task. */
export function resumeCall(
  service: Service,
  call: Call,
  hold: Hold,
  inputResponses: Round["inputResponses"],
  incoming: McpRequest,
): Promise<object | undefined> {
  const answers = Object.fromEntries(
    Object.entries(inputResponses).filter(([, reply]) => !isDismissal(reply)),
  );
  return waitAgain(service, call, hold, incoming, () =>
    service.tasks.answer(hold.id, incoming.caller, answers).catch((error: unknown) => {
      // That question is still open, so the next round asks it again and says what was wrong.
      if (!(error instanceof LedgerError) || error.kind !== "invalid") throw error;
    }),
  );
}
