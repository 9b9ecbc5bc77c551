// The bar at the foot of a live page. It is always there, so nothing that it says covers a button.
import { isClosed } from "./cards.js";
import type { Updated } from "./update.js";

export const byId = (id: string): HTMLElement => document.getElementById(id) as HTMLElement;

const TROUBLES = ["stale", "ended", "removed"] as const;

export function tell(trouble?: (typeof TROUBLES)[number]): void {
  for (const id of TROUBLES) byId(id).hidden = id !== trouble;
}

export const hasSignInEnded = (): boolean => !byId("ended").hidden;

export function tellStale(since: Date): void {
  byId("stale-since").textContent = `${since.toISOString().slice(11, 19)} UTC`;
  tell("stale");
}

const unseen = new Set<Element>();
const watcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    unseen[isIntersecting ? "delete" : "add"](target);
    if (isIntersecting) watcher.unobserve(target);
  }
  tellUnseen();
});

/** Tells of a new question until it has been in sight. */
function tellUnseen(): void {
  for (const card of unseen) if (isClosed(card) || !card.isConnected) unseen.delete(card);
  byId("below").hidden = unseen.size === 0;
}

export function goToUnseen(): void {
  [...unseen][0]?.scrollIntoView({ block: "center" });
}

export function tellUpdated({ arrived, news, differs }: Updated): void {
  byId("held").hidden = !differs;
  byId("held").textContent = news > 0 ? `Show ${news} new` : "Show changes";
  for (const part of arrived) {
    for (const card of [part, ...part.querySelectorAll(".question")])
      if (card.matches(".question")) watcher.observe(card);
  }
  tellUnseen();
}
