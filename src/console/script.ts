/**
 * Keeps the parts marked `data-live` current. It changes only what differs, so focus, selected
 * text and open details stay, and it leaves a form with an id alone. Pages work without this.
 */
export const SCRIPT = `
const LATE_MS = 5000;
const GIVE_UP_MS = 20000;
const NOTICE_MS = 8000;
const live = () => [...document.querySelectorAll("[data-live]")];
const stale = document.getElementById("stale");
let current = new Date();

// After a form post the address is the form's action, which cannot be fetched with GET.
const source = live()[0]?.dataset.source;
if (source) history.replaceState(null, "", source);

// The second click of a double click may land on the next page, on another button.
addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

const keyOf = (node) => [node.nodeName, node.id, node.getAttribute?.("action")].join();

function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.("form[id]")) return;
  if (!(old instanceof Element)) return void (old.nodeValue = fresh.nodeValue);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  const unused = Object.groupBy(old.childNodes, keyOf);
  const pairs = [...fresh.childNodes].map((child) => [unused[keyOf(child)]?.shift(), child]);
  for (const child of Object.values(unused).flat()) child.remove();
  pairs.forEach(([kept, child], index) => {
    if (kept) patch(kept, child);
    const there = old.childNodes[index] ?? null;
    if (there !== (kept ?? child)) old.insertBefore(kept ?? child, there);
  });
}

async function refresh() {
  const signal = AbortSignal.timeout(GIVE_UP_MS);
  const response = await fetch(location.href, { signal, headers: { "x-refresh": "1" } });
  // Signed out, or the task is gone: reload to show the error page.
  if ([401, 403, 404].includes(response.status)) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of live()) patch(part, page.getElementById(part.id));
  // It keeps its space, or the buttons below would move under the pointer.
  if (performance.now() > NOTICE_MS) document.getElementById("notice")?.classList.add("gone");
  current = new Date();
  stale.hidden = true;
}

function warn() {
  stale.querySelector("time").textContent = current.toISOString().slice(11, 19) + " UTC";
  stale.hidden = false;
}

let wake;
let tookMs = 0;
document.addEventListener("visibilitychange", () => wake?.());
while (live().length > 0) {
  await new Promise((resolve) => {
    wake = resolve;
    // A slow page is refreshed less often.
    setTimeout(resolve, Math.max(live()[0].dataset.live, Math.min(3 * tookMs, LATE_MS)));
  });
  if (document.hidden) continue;
  const started = performance.now();
  const late = setTimeout(warn, LATE_MS);
  await refresh().catch(warn);
  clearTimeout(late);
  tookMs = performance.now() - started;
}
`;
