import type { Form } from "../task/question.js";
import { spelt } from "./exact.js";

const LONGEST_HEADING = 160;
// Bidirectional controls, with which a name in a message could make an amount read backwards. Other
// hidden characters stay, since prose needs them.
const REORDERING = /[\u202a-\u202e\u2066-\u2069]/g;

/** A question's first line, or of a long one its first sentence or words, and the rest. */
export function headingOf({ message, prompt }: Pick<Form, "message" | "prompt">): {
  heading: string;
  rest: string;
} {
  const text = (prompt ?? message).trimStart().replace(REORDERING, spelt);
  const [first = ""] = text.split("\n", 1);
  if (first.length <= LONGEST_HEADING)
    return { heading: first, rest: text.slice(first.length + 1) };
  const start = first.slice(0, LONGEST_HEADING);
  const sentence = /^.{20,}?[.?!:](?= )/.exec(start)?.[0];
  if (sentence) return { heading: sentence, rest: text.slice(sentence.length + 1) };
  // It never ends in the first half of an emoji.
  const words = /^.{20,}(?= )/.exec(start)?.[0] ?? start.replace(/[\ud800-\udbff]$/, "");
  return { heading: `${words}…`, rest: `…${text.slice(words.length)}` };
}

/** Whether the rest would push the buttons off a phone's screen. */
export function isLongRest(rest: string): boolean {
  return rest.length > 800 || rest.split("\n").length > 14;
}
