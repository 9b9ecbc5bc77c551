import type { Visitor } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import { answerAs } from "../questions/approvals.js";
import { findAsked } from "../questions/store.js";
import { answerIn, type Refused } from "./question-form.js";

/** Handles a submitted answer. Returns a notice, or the form if it must be corrected. */
export async function takeAnswer(
  db: Database,
  visitor: Visitor,
  { id, name, form }: { id: string; name: string; form: URLSearchParams },
): Promise<string | Refused> {
  try {
    await answerAs(db, visitor, id, name, (question) => answerIn(question, form));
    return "Your answer is recorded.";
  } catch (error) {
    if (!(error instanceof LedgerError)) throw error;
    if (error.kind === "invalid") return { form, problem: error.message };
    if (error.kind === "conflict" && (await findAsked(db, id, name))?.settledBy === visitor.owner)
      return "You had already answered, and your first answer is recorded.";
    throw error;
  }
}
