// The forms of open questions. A form is never drawn again, so typing and focus outlast updates.
import type { AnswerReply, CardQuestion } from "./contract.js";

export type SendAnswer = (
  question: string,
  action: string,
  fields: Record<string, string[]>,
) => Promise<AnswerReply>;

const forms = new Map<string, HTMLFormElement>();
/** Forms with something typed that has not been sent. */
const drafts = new Set<HTMLFormElement>();
/** What was sent in answer to each question. */
const sent = new Map<string, FormData>();

export function hasDraft(): boolean {
  return drafts.size > 0;
}

export function showQuestions(box: HTMLElement, open: CardQuestion[], send: SendAnswer): void {
  for (const [name, form] of forms) {
    if (open.some((question) => question.name === name)) continue;
    form.remove();
    forms.delete(name);
    drafts.delete(form);
  }
  for (const { name, html } of open) {
    if (forms.has(name)) continue;
    box.insertAdjacentHTML("beforeend", html);
    const form = box.lastElementChild as HTMLFormElement;
    forms.set(name, form);
    // An answer that the tool's own schema refuses is asked for again, as `name#2`.
    const firstName = name.replace(/#\d+$/, "");
    const earlier = sent.get(firstName);
    if (earlier) fill(form, earlier);
    listen(form, (action) => {
      sent.set(firstName, new FormData(form));
      void submit(form, action, (fields) => send(name, action, fields));
    });
  }
}

function fill(form: HTMLFormElement, data: FormData): void {
  for (const control of form.querySelectorAll<HTMLInputElement>("[name]")) {
    const values = data.getAll(control.name).map(String);
    if (control.closest("fieldset")) control.checked = values.includes(control.value);
    else control.value = values[0] ?? "";
  }
}

/** A host's sandbox may forbid forms, and then there is no submit event. */
function listen(form: HTMLFormElement, act: (action: string) => void): void {
  form.addEventListener("input", () => drafts.add(form));
  form.addEventListener("click", ({ target, detail }) => {
    // The second click of a double click may land on the next question's button.
    if (target instanceof HTMLButtonElement && target.value && detail < 2) act(target.value);
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.isComposing) return;
    if (event.shiftKey || !(event.target as Element).matches("input, [data-line]")) return;
    event.preventDefault();
    form.querySelector("button")?.click();
  });
}

async function submit(
  form: HTMLFormElement,
  action: string,
  send: (fields: Record<string, string[]>) => Promise<AnswerReply>,
): Promise<void> {
  if (action === "accept" && !form.reportValidity()) return;
  const data = new FormData(form);
  const fields = Object.fromEntries(
    [...data.keys()].map((name) => [name, data.getAll(name).map(String)]),
  );
  const buttons = form.querySelectorAll("button");
  const alert = form.querySelector("[role=alert]") as HTMLElement;
  alert.textContent = "";
  for (const button of buttons) button.disabled = true;
  try {
    const { problems } = await send(fields);
    markProblems(form, problems);
    // An answered form stays disabled until the next update removes it.
    if (Object.keys(problems).length === 0) return void drafts.delete(form);
  } catch (error) {
    alert.textContent = (error as Error).message;
  }
  for (const button of buttons) button.disabled = false;
}

function markProblems(form: HTMLFormElement, problems: AnswerReply["problems"]): void {
  for (const control of form.querySelectorAll<HTMLInputElement>("[name]")) {
    const problem = problems[control.name];
    const note = control.closest(".field, fieldset")?.querySelector(".bad");
    if (note) note.textContent = problem ?? "";
    control.ariaInvalid = problem === undefined ? null : "true";
  }
  form.querySelector<HTMLElement>("[aria-invalid]")?.focus();
}
