// A question and its answer, as a task carries them. questions/ makes and checks them.
import type { ElicitRequestFormParams } from "@modelcontextprotocol/sdk/types.js";

/** A question as it is stored and sent. */
export interface Form {
  message: string;
  requestedSchema: ElicitRequestFormParams["requestedSchema"];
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
