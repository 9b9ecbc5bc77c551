import { isDeepStrictEqual } from "node:util";
import type { Visitor } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import { answerAndHear } from "../questions/approvals.js";
import { listAskedAgain, reasonOf } from "../questions/asked-again.js";
import { findClosed } from "../questions/closed.js";
import { findAsked } from "../questions/store.js";
import type { Question } from "../task/question.js";
import { answerIn, type Refused } from "./question-form.js";

/**
 * Handles a submitted answer. Returns a notice, or the form if it must be corrected. A form keeps
 * its question's first name, and answers the question as it was last asked.
 */
export async function takeAnswer(
  db: Database,
  visitor: Visitor,
  { id, name, form }: { id: string; name: string; form: URLSearchParams },
): Promise<string | Refused> {
  const asked = await findAsked(db, id, name);
  const rounds = asked ? await listAskedAgain(db, [asked.taskId]) : [];
  const last = rounds.findLast(({ refused }) => refused.first === asked?.question.name);
  const target = last ? ([last.taskId, last.name] as const) : ([id, name] as const);
  const answerTo = (question: Question): object => answerIn(question, form);
  try {
    const again = await answerAndHear(db, visitor, ...target, answerTo);
    if (again) return { form, problem: reasonOf(again) };
    return form.get("reply") === "accept" ? "Your answer is sent." : "You declined.";
  } catch (error) {
    if (!(error instanceof LedgerError)) throw error;
    if (error.kind === "invalid") return { form, problem: error.message };
    const closed = error.kind === "conflict" && (await findClosed(db, ...target));
    // A second press. Another answer does not count, even from the same person.
    if (closed && asked && closed.answeredBy === visitor.owner) {
      const sent = JSON.parse(JSON.stringify(answerTo(asked.question)));
      if (isDeepStrictEqual(closed.answer, sent)) return "You had already answered the same.";
    }
    throw error;
  }
}
