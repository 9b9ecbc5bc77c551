// A card is closed and labelled in the space that it has, so nothing around it moves.

/** An element of the script's own, which updates leave alone. */
export function noteOf(className: "label" | "problem", text: string): HTMLElement {
  const role = className === "label" ? "status" : "alert";
  const note = Object.assign(document.createElement("span"), { className, role });
  note.toggleAttribute("data-note");
  note.textContent = text;
  return note;
}

/** The label lies over the card's lower edge. */
export function label(card: Element, text: string): HTMLElement | undefined {
  const holder = card.matches("tr") ? card.firstElementChild : card;
  const shown = holder?.querySelector<HTMLElement>(":scope > .label");
  if (shown?.textContent === text) return shown;
  shown?.remove();
  return text ? holder?.appendChild(noteOf("label", text)) : undefined;
}

export const isClosed = (card: Element): boolean => card.classList.contains("closed");

/** Text fields become read-only, not disabled, so that what was typed can still be copied. */
function setOpen(card: Element, open: boolean): void {
  card.classList.toggle("closed", !open);
  for (const control of [card, ...card.querySelectorAll("*")]) {
    if (open && control.closest(".closed")) continue;
    if (control.matches("button, select, [type=radio], [type=checkbox]"))
      control.toggleAttribute("disabled", !open);
    else if (control.matches("input, textarea")) control.toggleAttribute("readonly", !open);
  }
}

export function close(card: Element, text: string): void {
  if (!isClosed(card)) setOpen(card, false);
  label(card, text);
}

export function reopen(card: Element): void {
  setOpen(card, true);
  label(card, "");
}

/** Hidden, not removed, so that nothing moves. */
export function hideProblems(card: Element): void {
  for (const problem of card.querySelectorAll<HTMLElement>(".problem, .field .bad, fieldset .bad"))
    problem.style.visibility = "hidden";
}
