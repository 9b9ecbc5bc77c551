// A question and its answer, as a task carries them. questions/ makes and checks them.
import type { ElicitRequestFormParams } from "@modelcontextprotocol/sdk/types.js";

/** A question as it is stored and sent. */
export interface Form {
  message: string;
  requestedSchema: ElicitRequestFormParams["requestedSchema"];
  /** The page that it sends a person to: a server's URL, or the path of one of ours. */
  link?: string;
  /** The person has agreed to open the link, and has yet to finish there. */
  isOpened?: true;
  /** The question alone. Set where `message` also spells out `arguments` or `refused`. */
  prompt?: string;
  /** Those of the call that is to be approved, as they will be sent. */
  arguments?: unknown;
  refused?: RefusedAnswer;
}

/** Why a question is asked again: the author's schema refused an answer that fitted the form. */
export interface RefusedAnswer {
  /** The question's name when it was first asked, and when it got that answer. */
  first: string;
  previous: string;
  problems: AnswerProblem[];
}

export interface AnswerProblem {
  /** Undefined if it is about the answer as a whole. */
  field?: string;
  message: string;
}

export interface Question extends Form {
  name: string;
  /** The scope of those who may answer, if the owner may not. */
  approvers?: string;
}

export interface Answer {
  action: "accept" | "decline" | "cancel";
  content?: Record<string, unknown> | null;
}

export interface Pages {
  /** Undefined where no page is served. */
  pageOf?(taskId: string): string;
}

/** Turns one of our paths into a full URL. A worker may not know the server's public address. */
export function linkIn(link: string, { pageOf }: Pages): string {
  return link.startsWith("/") && pageOf ? new URL(`..${link}`, pageOf("id")).href : link;
}

/** The params of `elicitation/create`. On the 2025 wire, a link needs an id. */
export function elicitationOf({ message, requestedSchema, link }: Form, id?: string): object {
  if (!link) return { mode: "form", message, requestedSchema };
  return { mode: "url", message, url: link, ...(id && { elicitationId: id }) };
}
