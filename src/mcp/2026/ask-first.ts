// Asks questions before a task is created, using the multi round-trip requests of 2026.
import { createHash } from "node:crypto";
import { LedgerError, messageOf } from "../../errors.js";
import type { Log } from "../../log.js";
import { formOf, sortAnswers } from "../../questions/form.js";
import { toInputRequests } from "../../task/extension-task.js";
import type { Answer, Question } from "../../task/question.js";
import { errorResult } from "../../task/result.js";
import type { QueuedTool } from "../../tools/tool.js";
import type { Call } from "../call.js";

interface Round {
  inputResponses?: Record<string, unknown>;
  requestState?: string;
}

/**
 * Returns the next round of questions, or puts the answers in the call's request.
 *
 * Earlier answers travel in `requestState`, so any replica can continue. They are validated again,
 * so it needs no signature. The digest detects corruption, and reuse on another call.
 */
export async function askFirst(
  call: Call & { tool: QueuedTool },
  args: unknown,
  round: Round,
  log: Log,
): Promise<object | undefined> {
  const given = { ...round.inputResponses, ...decodeState(call, round.requestState) };
  const answers = new Map<string, Answer>();

  for (;;) {
    let open: Question[];
    try {
      const asked = (await call.tool.askFirst?.(args, Object.fromEntries(answers))) ?? {};
      open = Object.entries(asked)
        // The owner may not answer a question for approvers, so ctx.elicit asks it later.
        .filter(([name, { approvers }]) => !answers.has(name) && approvers === undefined)
        .map(([name, request]) => ({ name, ...formOf(name, request) }));
    } catch (error) {
      log.warn({ tool: call.tool.name, err: error }, "a tool failed");
      return errorResult(messageOf(error));
    }
    if (open.length === 0) {
      if (answers.size > 0) call.request.answers = [...answers];
      return undefined;
    }

    const { accepted, refusal } = sortAnswers(open, given);
    if (refusal) throw refusal;
    if (accepted.length === 0) {
      const state = Buffer.from(JSON.stringify(Object.fromEntries(answers))).toString("base64url");
      return {
        resultType: "input_required",
        inputRequests: toInputRequests(open),
        requestState: `${state}.${digest(call, state)}`,
      };
    }
    for (const [name, answer] of accepted) answers.set(name, answer);
  }
}

function decodeState(call: Call, requestState: string | undefined): object {
  if (requestState === undefined) return {};
  const [state = ""] = requestState.split(".");
  try {
    if (requestState === `${state}.${digest(call, state)}`) {
      return JSON.parse(Buffer.from(state, "base64url").toString());
    }
  } catch {}
  throw new LedgerError(
    "invalid",
    "Invalid requestState. Send it back unchanged, with the same call.",
  );
}

function digest({ tool, request }: Call, state: string): string {
  const bound = JSON.stringify([request.caller.owner, tool.name, request.arguments, state]);
  return createHash("sha256").update(bound).digest("base64url");
}
