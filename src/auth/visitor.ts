import type { Caller } from "../task/task.js";

export const ADMIN_SCOPE = "taskledger:admin";

export interface Identity {
  caller: Caller;
  expiresAt?: number;
}

/** Whose a token is, or why it is nobody's, in words for the log. */
export type Verdict = Identity | { refused: string };

/** Someone who comes through the API, the console or the library. */
export interface Visitor extends Caller {
  /** Who the history will name. */
  actor: string;
  /**
   * An approver answers the questions for their scopes, and an operator also those for a task's
   * owner. The host answers any: it is the library's caller, or anyone when authentication is off.
   */
  role: "approver" | "operator" | "host";
}
