import { LedgerError } from "../errors.js";
import type { Caller } from "../task/task.js";
import type { Auth } from "./auth.js";
import { Challenge } from "./bearer.js";
import { ADMIN_SCOPE, type Visitor } from "./visitor.js";

export const METRICS_SCOPE = "taskledger:metrics";

/** Admits any caller that the MCP endpoint accepts. */
export async function admitCaller(auth: Auth, token: string | undefined): Promise<Caller> {
  const caller = (await auth.identify(token))?.caller;
  if (!caller) throw Challenge.unauthenticated(token);
  return caller;
}

/**
 * Admits an operator, or a possible approver: a caller with any scope but the metrics one, or one
 * who `mayAskForScopes` at the issuer once an approval names them.
 */
export async function admitVisitor(
  auth: Auth,
  token: string | undefined,
  mayAskForScopes = false,
): Promise<Visitor> {
  if (auth.anonymous) {
    throw new LedgerError(
      "forbidden",
      "The operator API and the console are off, because authentication is off on a network.",
    );
  }
  const caller = await admitCaller(auth, token);
  const visitor = { ...caller, actor: `operator:${caller.owner}` };
  if (!auth.required) return { ...visitor, role: "host" };
  if (caller.scopes.includes(ADMIN_SCOPE)) return { ...visitor, role: "operator" };
  if (mayAskForScopes || caller.scopes.some((scope) => scope !== METRICS_SCOPE))
    return { ...visitor, role: "approver" };
  const needs = `This needs a key with the scope ${ADMIN_SCOPE}, or with the scope of a question's approvers.`;
  throw Challenge.insufficientScope([ADMIN_SCOPE], needs);
}

/** Refuses an approver. Returns an operator's name for the history. */
export function admitOperator({ role, actor }: Visitor): string {
  if (role !== "approver") return actor;
  const needs = `This needs a key with the scope ${ADMIN_SCOPE}.`;
  throw Challenge.insufficientScope([ADMIN_SCOPE], needs);
}

/** Returns the token's owner, if it has this scope or the admin scope. */
export async function admit(auth: Auth, token: string | undefined, scope: string): Promise<string> {
  const caller = await admitCaller(auth, token);
  if (auth.required && !caller.scopes.includes(scope) && !caller.scopes.includes(ADMIN_SCOPE))
    throw Challenge.insufficientScope([scope], `This needs a key with the scope ${scope}.`);
  return caller.owner;
}
