// Fetches the page again and again, for the parts marked `data-live`.
import { byId, tell, tellStale, tellUpdated } from "./bar.js";
import { restoreDrafts } from "./drafts.js";
import { parse, request } from "./forms.js";
import { shield } from "./sight.js";
import { liveParts, rearrange, type Updated, update } from "./update.js";

const LATE_MS = 5000;
const NOTICE_MS = 8000;

let latest: { html: string; tag: string | null } | undefined;
let currentAt = new Date();
let mustCompare = false;
let formsSent = 0;
let wake: (() => void) | undefined;

/** A refresh that is under way may be from before the form was sent, and is dropped. */
export function refreshAfterSending(): void {
  formsSent++;
  mustCompare = true;
  wake?.();
}

function report(updated: Updated): void {
  for (const part of updated.arrived) restoreDrafts(part);
  // What is held back may fit once the reader has scrolled.
  mustCompare = updated.differs;
  tellUpdated(updated);
}

export function showChanges(): void {
  if (!latest) return;
  const [first] = document.querySelectorAll("[data-late]");
  report(rearrange(parse(latest.html)));
  first?.scrollIntoView({ block: "nearest" });
  shield(document.body);
}

async function refresh(url: string): Promise<void> {
  const sentBefore = formsSent;
  const response = await request(url, { headers: { "if-none-match": latest?.tag ?? "" } });
  const { ok, status } = response;
  const isSame = status === 304;
  if (!ok && ![304, 401, 403, 404].includes(status)) throw new Error(response.statusText);
  const html = isSame ? (latest?.html ?? "") : await response.text();
  if (sentBefore !== formsSent) return;
  if (!isSame || mustCompare) {
    const page = parse(html);
    const isSamePerson = page.body.dataset.owner === document.body.dataset.owner;
    if (!isSamePerson || !(ok || isSame)) return stop(status, isSamePerson);
    if (ok) latest = { html, tag: response.headers.get("etag") };
    report(update(page));
  }
  // It keeps its space, or the buttons below would move.
  if (performance.now() > NOTICE_MS)
    document.querySelector("#notice.notice")?.classList.add("gone");
  currentAt = new Date();
  tell();
}

function stop(status: number, isSamePerson: boolean): void {
  // After signing out, a page with nothing to lose gives way to the sign-in page.
  if (status === 401 && !document.querySelector("[data-typed], [data-steady]")) location.reload();
  else tell(status === 404 && isSamePerson ? "removed" : "ended");
}

export async function keepCurrent(): Promise<void> {
  let tookMs = 0;
  document.addEventListener("visibilitychange", () => wake?.());
  for (let [part] = liveParts(); part; [part] = liveParts()) {
    byId("bar").hidden = false;
    // A slow page is refreshed less often.
    const pauseMs = Math.max(Number(part.dataset.live), Math.min(3 * tookMs, LATE_MS));
    await new Promise<void>((resolve) => {
      wake = resolve;
      setTimeout(resolve, pauseMs);
    });
    if (document.hidden) continue;
    const started = performance.now();
    const warn = (): void => tellStale(currentAt);
    const late = setTimeout(warn, LATE_MS);
    await refresh(part.dataset.from ?? location.href).catch(warn);
    clearTimeout(late);
    tookMs = performance.now() - started;
  }
  byId("live").hidden = true;
}
