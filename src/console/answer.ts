import { isDeepStrictEqual } from "node:util";
import type { Visitor } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import { answerAndHear } from "../questions/approvals.js";
import { listAskedAgain, reasonOf, wordingOf } from "../questions/asked-again.js";
import { findClosed } from "../questions/closed.js";
import { findAsked } from "../questions/store.js";
import type { Question } from "../task/question.js";
import { answerIn, type Refused } from "./question-form.js";

const CHANGED = "The question has changed, so this answer does not count. Read it again.";

/**
 * Handles a submitted answer. Returns a notice, or the form if it must be corrected. A form keeps
 * its question's first name, and answers the question as it was last asked, if that reads the same.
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
  const isChanged = last !== undefined && wordingOf(last) !== form.get("wording");
  function answerTo(question: Question): object {
    if (isChanged) throw new LedgerError("conflict", CHANGED);
    return answerIn(question, form);
  }
  try {
    const again = await answerAndHear(db, visitor, ...target, answerTo);
    if (again) {
      const isSame = wordingOf(again) === form.get("wording");
      const why = isSame ? reasonOf(again) : "The question has changed.";
      return { form, problem: `Your answer was not accepted. ${why}` };
    }
    return form.get("reply") === "accept" ? "Your answer is sent." : "You declined.";
  } catch (error) {
    if (!(error instanceof LedgerError)) throw error;
    if (error.kind === "invalid") return { form, problem: error.message };
    const closed = error.kind === "conflict" && (await findClosed(db, ...target));
    // A repeat of the same answer is fine. A different one is refused, even from the same person.
    if (closed && asked && !isChanged && closed.answeredBy === visitor.owner) {
      const sent = JSON.parse(JSON.stringify(answerTo(last ?? asked.question)));
      if (isDeepStrictEqual(closed.answer, sent)) return "You had already answered the same.";
    }
    throw error;
  }
}
