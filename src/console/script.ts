/**
 * Keeps the parts marked `data-live` current. A part is replaced only when the server's version of
 * it has changed, and a half-filled form is carried over. Pages work without this.
 */
export const SCRIPT = `
const live = () => [...document.querySelectorAll("[data-live]")];
const served = new Map(live().map((part) => [part.id, part.outerHTML]));

async function refresh() {
  const response = await fetch(location.href);
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok) return location.reload();
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of live()) {
    const fresh = page.getElementById(part.id);
    if (served.get(part.id) === fresh.outerHTML) continue;
    served.set(part.id, fresh.outerHTML);
    const focused = part.contains(document.activeElement) && document.activeElement;
    for (const form of fresh.querySelectorAll("form[id]")) {
      const begun = document.getElementById(form.id);
      if (begun) form.replaceWith(begun);
    }
    part.replaceWith(fresh);
    if (!focused) continue;
    if (focused.isConnected) {
      focused.focus({ preventScroll: true });
      continue;
    }
    const same = (each) => each.href === focused.href && each.textContent === focused.textContent;
    [...fresh.querySelectorAll("a, button")].find(same)?.focus({ preventScroll: true });
  }
}

while (live().length > 0) {
  await new Promise((resolve) => setTimeout(resolve, live()[0].dataset.live));
  if (document.hidden || !getSelection().isCollapsed) continue;
  document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
}
`;
