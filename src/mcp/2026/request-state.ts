// What a call carries from one round to the next, so that any replica can continue it.
//
// It needs no signature: answers are validated again, and a task is read as the caller. The digest
// detects corruption, and reuse by another owner or on another call.
import { createHash } from "node:crypto";
import { z } from "zod";
import { LedgerError } from "../../errors.js";
import type { Call } from "../waiting-call.js";

const requestState = z.object({
  /** How many rounds the client has been through. */
  rounds: z.int(),
  /** The answers to askFirst's questions. */
  answers: z.record(z.string(), z.unknown()).optional(),
  /** The task that the call goes on with. */
  task: z.object({ id: z.string(), joined: z.boolean(), turn: z.int32() }).optional(),
});

type RequestState = z.output<typeof requestState>;

/** A retry of a call, or with no responses its first request. */
export interface Round {
  inputResponses: Record<string, unknown>;
  state: RequestState;
}

export function encodeState(call: Call, state: RequestState): string {
  const encoded = Buffer.from(JSON.stringify(state)).toString("base64url");
  return `${encoded}.${digest(call, encoded)}`;
}

export function decodeState(call: Call, given: string | undefined): RequestState {
  if (given === undefined) return { rounds: 0 };
  const [encoded = ""] = given.split(".");
  try {
    if (given === `${encoded}.${digest(call, encoded)}`)
      return requestState.parse(JSON.parse(Buffer.from(encoded, "base64url").toString()));
  } catch {}
  throw new LedgerError(
    "invalid",
    "Invalid requestState. Send it back unchanged, with the same call.",
  );
}

function digest({ tool, request }: Call, encoded: string): string {
  const bound = JSON.stringify([request.caller.owner, tool.name, request.arguments, encoded]);
  return createHash("sha256").update(bound).digest("base64url");
}
