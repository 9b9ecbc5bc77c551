import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { chromium } from "playwright-core";
import { afterAll, describe, expect, onTestFinished } from "vitest";

// The headless shell comes first: it builds no browser window, so a page costs a third of the CPU.
const PROGRAMS = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"];

const executablePath = PROGRAMS.flatMap((name) =>
  process.env.PATH.split(delimiter).map((folder) => join(folder, name)),
).find((path) => existsSync(path));

if (!executablePath && process.env.CI)
  throw new Error("Chromium is not on PATH. In CI no test may be skipped.");

// One for all the tests of a suite. Each page has cookies of its own.
let browser: ReturnType<typeof chromium.launch> | undefined;

export function describeInChromium(name, suite) {
  describe.skipIf(!executablePath)(name, () => {
    afterAll(async () => {
      await (await browser)?.close();
      browser = undefined;
    });
    suite();
  });
}

export const link = (page, name) => page.getByRole("link", { name });
export const button = (page, name) => page.getByRole("button", { name });
export const shows = (page, text, where = "main") =>
  expect.poll(() => page.locator(where).innerText()).toContain(text);

/** A page whose `problems` gathers dialogs, script errors and breaches of the security policy. */
export async function openPage(options) {
  browser ??= chromium.launch({ executablePath });
  const page = await (await browser).newPage(options);
  // A page that is closed as it navigates may never say so. It goes with its browser.
  onTestFinished(() => Promise.race([page.close().catch(() => {}), delay(2000)]));
  const problems = [];
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (line) => line.text().includes("Content Security") && problems.push(line.text()),
  );
  return Object.assign(page, { problems });
}
