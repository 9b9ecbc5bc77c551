// An answer in a few words. The CLI loads this, so it imports nothing of the database.
import type { Answer } from "../task/question.js";
import type { GivenAnswer } from "./answers.js";
import { summaryOf } from "./exact.js";
import { headingOf } from "./heading.js";

/** An approval whose form was filled in may say no in a field, so it is only "Answered". */
export function verbOf({ action, content }: Answer, isApproval: boolean): string {
  if (action !== "accept") return action === "decline" ? "Declined" : "Dismissed";
  return isApproval && Object.keys(content ?? {}).length === 0 ? "Approved" : "Answered";
}

export function describeAnswer(
  answer: Omit<GivenAnswer, "answeredAt">,
): Record<"asked" | "about" | "verb" | "said", string> {
  const said = summaryOf(answer.content);
  return {
    asked: headingOf(answer).heading,
    about: summaryOf(answer.arguments),
    verb: answer.refused ? "Not accepted" : verbOf(answer, true),
    said: answer.refused ? `${said} (${answer.refused})` : said,
  };
}
