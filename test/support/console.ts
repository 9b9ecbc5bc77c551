import { expect } from "vitest";
import { openPage } from "./browser.js";

/** A browser's page at a path of the ledger's console. */
export async function visit(ledger, path, options) {
  const page = await openPage(options);
  await page.goto(`${ledger.url}/console${path}`);
  // The page's script finds its parts by id, so a second one would be hidden or replaced by mistake.
  const ids = await page.locator("[id]").evaluateAll((all) => all.map(({ id }) => id));
  expect(ids).toEqual([...new Set(ids)]);
  return page;
}

/** Sends a form as the console's own page would. */
export function submitForm(ledger, path, fields = {}) {
  return fetch(`${ledger.url}/console${path}`, {
    method: "POST",
    body: new URLSearchParams(fields),
    headers: { origin: ledger.url },
    redirect: "manual",
  });
}
