// Sends a field of one line on Enter, and fetches the long text that a refresh has left out.

addEventListener("keydown", (event) => {
  const field = event.target as HTMLTextAreaElement;
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  if (!field.matches("[data-line]")) return;
  event.preventDefault();
  if (!event.repeat) field.form?.querySelector("button")?.click();
});

async function fillFolds(opened: Element): Promise<void> {
  opened.textContent = "Loading…";
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  opened.textContent = "The question is no longer open.";
  for (const unsent of document.querySelectorAll(".fold > .unsent")) {
    const whole = page.getElementById(unsent.id);
    if (!whole) continue;
    unsent.replaceChildren(...whole.childNodes);
    unsent.classList.remove("unsent");
  }
}

addEventListener(
  "toggle",
  ({ target }) => {
    const opened = (target as Element).querySelector(":scope.fold[open] > .unsent");
    if (!opened) return;
    fillFolds(opened).catch(() => {
      opened.textContent = "The text could not be loaded. Close this and open it again.";
    });
  },
  { capture: true },
);
