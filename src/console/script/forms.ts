// Sends answers and messages without leaving the page, so that what is typed in the others stays.
import { hasSignInEnded, tell } from "./bar.js";
import { close, hideProblems, label, noteOf } from "./cards.js";
import { dropDraft, keepDraft } from "./drafts.js";
import { shield } from "./sight.js";

export const SENT_IN_PLACE = ":is([data-steady], .question) form[id], form[data-repeats]";

const GIVE_UP_MS = 20_000;
const NOT_SENT = "Not sent. Sign in, then send it again.";

export const parse = (html: string): Document => new DOMParser().parseFromString(html, "text/html");

/** The header tells the server that no person will see the reply as a page. */
export function request(url: string, init: RequestInit & { headers?: object }): Promise<Response> {
  const headers = { ...init.headers, "x-refresh": "1" };
  return fetch(url, { ...init, headers, signal: AbortSignal.timeout(GIVE_UP_MS) });
}

export async function sendInPlace(
  form: HTMLFormElement,
  submitter: HTMLElement | null,
): Promise<void> {
  const card = form.closest("section") ?? form;
  if (form.ariaBusy) return;
  if (hasSignInEnded()) return void label(card, NOT_SENT);
  const fields = [...new FormData(form, submitter)];
  const body = new URLSearchParams(fields.map(([name, value]) => [name, String(value)]));
  form.ariaBusy = "true";
  label(card, "");
  await send(form, card, body).catch(() => label(card, "No reply came. Send it again."));
  form.ariaBusy = null;
}

async function send(form: HTMLFormElement, card: Element, body: URLSearchParams): Promise<void> {
  const response = await request(form.action, { method: "POST", body });
  const text = await response.text();
  hideProblems(card);
  if (response.ok) {
    dropDraft(form);
    if (!form.hasAttribute("data-repeats")) return close(card, text);
    startAnew(form, body);
    return void label(card, text);
  }
  if (response.status === 401) {
    tell("ended");
    return void label(card, NOT_SENT);
  }
  showRefusal(form, parse(text), response.status);
  // The reason takes space, so a second tap would land on something that has moved.
  shield(document.body);
}

/** With a new token the same text is a new message. */
function startAnew(form: HTMLFormElement, sent: URLSearchParams): void {
  const token = form.elements.namedItem("token") as HTMLInputElement;
  token.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  const boxes = [...form.querySelectorAll<HTMLInputElement>("textarea, .field > input")];
  // Unless the next message is being typed already.
  for (const box of boxes) if (box.value === sent.get(box.name)) box.value = "";
  form.removeAttribute("data-typed");
  if (boxes.some(({ value }) => value)) keepDraft(form);
  shield(form);
}

function showRefusal(form: HTMLFormElement, page: Document, status: number): void {
  const corrected = status === 400 && page.getElementById(form.id);
  if (corrected instanceof HTMLFormElement) {
    // Otherwise the next refresh would tell of the same refusal again.
    const problem = corrected.closest("section")?.dataset.problem;
    if (problem) form.closest("section")?.setAttribute("data-problem", problem);
    form.replaceWith(corrected);
    keepDraft(corrected);
    corrected.querySelector<HTMLElement>("[aria-invalid], textarea")?.focus();
    return;
  }
  const why = (page.getElementById("refusal") ?? page.querySelector("main .problem"))?.textContent;
  form.querySelector(":scope > [data-note]")?.remove();
  form.append(noteOf("problem", why ?? `The server replied with the status ${status}.`));
}
