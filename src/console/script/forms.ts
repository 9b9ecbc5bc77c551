// Sends answers and messages without leaving the page, so that what is typed in the others stays.
import { hasSignInEnded, tell } from "./bar.js";
import { close, hideProblems, isClosed, label, noteOf } from "./cards.js";
import { dropDraft, isChoice, keepDraft } from "./drafts.js";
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

function bodyOf(form: HTMLFormElement, submitter?: HTMLElement | null): URLSearchParams {
  const fields = [...new FormData(form, submitter)];
  return new URLSearchParams(fields.map(([name, value]) => [name, String(value)]));
}

export async function sendInPlace(
  form: HTMLFormElement,
  submitter: HTMLElement | null,
): Promise<void> {
  const card = form.closest("section") ?? form;
  if (form.ariaBusy) return;
  if (hasSignInEnded()) return void label(card, NOT_SENT);
  // The form was reset after sending, so a second click would send its defaults.
  if (form.matches("[data-sent]:not([data-typed])"))
    return void label(card, "Sent. Fill in the next message first.");
  const body = bodyOf(form, submitter);
  form.ariaBusy = "true";
  label(card, "Sending…");
  await send(form, card, body).catch(() => label(card, "No reply came. Send it again."));
  form.ariaBusy = null;
}

async function send(form: HTMLFormElement, card: Element, body: URLSearchParams): Promise<void> {
  const response = await request(form.action, { method: "POST", body });
  const text = await response.text();
  if (response.ok && response.headers.get("content-type")?.includes("html"))
    throw new Error("Ours is plain text, so this is a proxy's page, such as its sign-in.");
  hideProblems(card);
  if (response.status === 401) {
    tell("ended");
    return void label(card, NOT_SENT);
  }
  if (response.ok) {
    dropDraft(form);
    if (!form.hasAttribute("data-repeats")) return close(card, text);
    startAnew(form, body);
    return void label(card, text);
  }
  if (!isClosed(card)) label(card, "");
  showRefusal(form, parse(text), response.status);
  // The reason takes space, so a second tap would land on something that has moved.
  shield(document.body);
}

/** With a new token the same text is a new message. */
function startAnew(form: HTMLFormElement, sent: URLSearchParams): void {
  const isNextBegun = String(bodyOf(form)) !== String(sent);
  const token = form.elements.namedItem("token") as HTMLInputElement;
  token.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
  form.toggleAttribute("data-sent", true);
  form.removeAttribute("data-typed");
  for (const invalid of form.querySelectorAll("[aria-invalid]")) invalid.ariaInvalid = null;
  if (isNextBegun) keepDraft(form);
  else form.reset();
  shield(form);
}

/** Keeps what was typed while the reply was on its way, and the defaults for the next message. */
function replaceForm(form: HTMLFormElement, corrected: HTMLFormElement): void {
  const controlsOf = (each: Element) => [
    ...each.querySelectorAll<HTMLInputElement>("textarea, input:not([type=hidden])"),
  ];
  const had = controlsOf(form);
  for (const control of controlsOf(corrected)) {
    const same = had.find(
      (each) => each.name === control.name && (!isChoice(each) || each.value === control.value),
    );
    if (!same) continue;
    // In this order, or a default would untick the choice that was made.
    const { defaultValue, value, defaultChecked, checked } = same;
    Object.assign(control, isChoice(same) ? { checked, defaultChecked } : { value, defaultValue });
  }
  // The reader may have gone on to another form.
  const hasFocus = document.activeElement === document.body || form.matches(":focus-within");
  form.replaceWith(corrected);
  keepDraft(corrected);
  const invalid = corrected.querySelector<HTMLElement>("[aria-invalid]");
  if (hasFocus) (invalid ?? corrected.querySelector("textarea"))?.focus();
}

function showRefusal(form: HTMLFormElement, page: Document, status: number): void {
  const corrected = status === 400 && page.getElementById(form.id);
  if (corrected instanceof HTMLFormElement) {
    // Otherwise the next refresh would tell of the same refusal again.
    const problem = corrected.closest("section")?.dataset.problem;
    if (problem) form.closest("section")?.setAttribute("data-problem", problem);
    replaceForm(form, corrected);
    return;
  }
  const why = (page.getElementById("refusal") ?? page.querySelector("main .problem"))?.textContent;
  form.querySelector(":scope > [data-note]")?.remove();
  form.append(noteOf("problem", why ?? `The server replied with the status ${status}.`));
}
