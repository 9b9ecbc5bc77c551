// Keeps what is typed in a form with an id until it is sent, so that it outlasts Back and a reload.
// It is kept for this tab only, under the person, the page and the form.

const DRAFT = "taskledger draft";

// With the token, a message whose reply was lost is still sent only once.
const KEPT = "textarea, select, input:not([type=hidden], [type=password]), [name=token]";

function draftKey(form: HTMLFormElement): string {
  const { owner } = document.body.dataset;
  return `${DRAFT} ${JSON.stringify([owner, location.pathname, form.getAttribute("id")])}`;
}

/** A browser may refuse storage, or have no room. The page then works without drafts. */
function withStorage(use: (storage: Storage) => void): void {
  try {
    use(sessionStorage);
  } catch (error) {
    if (!(error instanceof DOMException)) throw error;
  }
}

export const isChoice = (control: Element): boolean =>
  control.matches("[type=radio], [type=checkbox]");

export function keepDraft(form: HTMLFormElement): void {
  form.toggleAttribute("data-typed", true);
  if (!form.hasAttribute("id")) return;
  const draft = new URLSearchParams();
  for (const control of form.querySelectorAll<HTMLInputElement>(KEPT))
    if (!isChoice(control) || control.checked) draft.append(control.name, control.value);
  withStorage((storage) => storage.setItem(draftKey(form), draft.toString()));
}

export function dropDraft(form: HTMLFormElement): void {
  withStorage((storage) => storage.removeItem(draftKey(form)));
}

export function dropAllDrafts(): void {
  withStorage((storage) => {
    for (const key of Object.keys(storage)) if (key.startsWith(DRAFT)) storage.removeItem(key);
  });
}

export function restoreDrafts(within: Element): void {
  withStorage((storage) => {
    for (const form of within.querySelectorAll<HTMLFormElement>("form[id]")) {
      const kept = storage.getItem(draftKey(form));
      if (kept === null) continue;
      const draft = new URLSearchParams(kept);
      for (const control of form.querySelectorAll<HTMLInputElement>(KEPT)) {
        if (isChoice(control)) control.checked = draft.has(control.name, control.value);
        else control.value = draft.get(control.name) ?? control.value;
      }
      form.toggleAttribute("data-typed", true);
      form.querySelector("details:has(textarea)")?.toggleAttribute("open", true);
    }
  });
}
