// How a call to a server ended, as far as we can tell.
import { ProtocolError, SdkError, SdkErrorCode } from "@modelcontextprotocol/client";
import { z } from "zod";
import type { TaskError } from "../errors.js";
import { formIn } from "../questions/link.js";
import type { Form } from "../task/question.js";
import type { ToolResult } from "../task/result.js";
import type { Bookmark } from "./bookmarks.js";
import type { Need } from "./identity/need.js";
import { describeFailure } from "./transports/exchange.js";
import { isUnreadable } from "./transports/inbox.js";

export type Reply =
  | { kind: "result"; result: ToolResult }
  /** A 2026 server wants the call again, with answers. */
  | { kind: "asks"; forms: Record<string, Form>; requestState?: string; roots?: object }
  /** The server answered with an error. */
  | { kind: "refused"; cause: string; error?: TaskError }
  | { kind: "unsent"; cause: string; pauseMs?: number; need?: Need }
  /** The server has the call, and cannot be asked about it now. */
  | { kind: "left"; cause: string; at: Bookmark; pauseMs?: number }
  /** `stopped` says that the worker did not live to see how it ended. */
  | { kind: "unanswered"; cause: string; stopped?: true }
  | { kind: "unreadable"; cause: string };

/** Whether the server replied, but the client could not parse the reply. */
export function isGarbled(error: unknown): boolean {
  const codes: unknown[] = [SdkErrorCode.InvalidResult, SdkErrorCode.UnsupportedResultType];
  if (error instanceof SdkError) return codes.includes(error.code);
  return isUnreadable(error) || error instanceof z.ZodError;
}

/** A task's status message while its server is unreachable or, with no `error`, back again. */
export function troubleText(error?: unknown): string {
  if (error === undefined) return "The server answers again";
  return `The server cannot be asked about the call now: ${describeFailure(error)}`;
}

export function formsOf(requests: Record<string, unknown> = {}): Record<string, Form> {
  return Object.fromEntries(
    Object.entries(requests).flatMap(([key, request]) => {
      const { method, params } = request as { method: string; params?: Form };
      if (method === "roots/list") return [];
      const form = method === "elicitation/create" && formIn(params);
      if (form) return [[key, form]];
      throw new ProtocolError(0, `It asks for ${method} with no form, which is not passed through`);
    }),
  );
}

/** The cast is safe because `Relay.toolResult` repairs the result later. */
export function resultOf(given: object): Reply {
  return { kind: "result", result: given as ToolResult };
}
