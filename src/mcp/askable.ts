// Which of a task's questions a client can put to its user.
import { linkIn, type Pages, type Question } from "../task/question.js";
import { acceptsForms } from "./capabilities.js";

/** The kinds of elicitation that a client has declared. */
export interface Modes {
  form: boolean;
  url: boolean;
}

export function modesOf(capabilities: unknown): Modes {
  const { elicitation } = Object(capabilities);
  return { form: acceptsForms(capabilities), url: "url" in Object(elicitation) };
}

/** Makes links absolute, and leaves out those that the user has already agreed to open. */
export function askable(questions: Question[], modes: Modes, pages: Pages): Question[] {
  return questions.flatMap((question) => {
    if (!question.link) return modes.form ? [question] : [];
    const link = linkIn(question.link, pages);
    return modes.url && !question.isOpened && URL.canParse(link) ? [{ ...question, link }] : [];
  });
}
