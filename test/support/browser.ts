import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { describe, onTestFinished } from "vitest";

const executablePath = process.env.PATH.split(delimiter)
  .flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
  )
  .find((path) => existsSync(path));

if (!executablePath && process.env.CI)
  throw new Error("Chromium is not on PATH. In CI no test may be skipped.");

export const describeInChromium = describe.skipIf(!executablePath);

/** A page whose `problems` gathers dialogs, script errors and breaches of the security policy. */
export async function openPage(options) {
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage(options);
  const problems = [];
  page.on("dialog", (dialog) => problems.push(dialog.message()));
  page.on("pageerror", (error) => problems.push(error.message));
  page.on(
    "console",
    (line) => line.text().includes("Content Security") && problems.push(line.text()),
  );
  return Object.assign(page, { problems });
}
