import { type Argument, argumentsOf, isLong, LEGEND, MARKS, quoted } from "../questions/exact.js";
import { headingOf, isLongRest } from "../questions/heading.js";
import { describeProblems } from "../questions/problems.js";
import type { Form } from "../task/question.js";
import { printable } from "./terminal.js";

/** A question with a call's arguments by name. `folded` gives only the size of what is long. */
export function questionText(form: Form, { folded = false } = {}): string {
  const { heading, rest } = headingOf(form);
  const args = argumentsOf(form.arguments);
  const isFolded = (text: string): boolean => folded && isLong(text);
  const shown = args.filter(({ text }) => !isFolded(text));
  const lines = [
    folded && isLongRest(rest)
      ? `${heading}\n  (more text, not shown)`
      : (form.prompt ?? form.message),
    ...args.map((each) =>
      isFolded(each.text) ? `  ${each.name}: (${each.size}, not shown)` : lineOf(each),
    ),
    shown.some(({ name, text }) => MARKS.test(name + text)) && `  (${LEGEND})`,
    form.link && `  Open ${form.link}`,
    form.refused && `  Not accepted. ${describeProblems(form, form.refused.problems)}`,
  ];
  return printable(lines.filter(Boolean).join("\n"));
}

function lineOf({ name, text, isBlock, size }: Argument): string {
  return isBlock ? `  ${name}: (${size})\n${quoted(text, "    ")}` : `  ${name}: ${text}`;
}
