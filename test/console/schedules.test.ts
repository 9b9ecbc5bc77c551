import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, shows } from "../support/browser.js";
import { submitForm, visit } from "../support/console.js";
import { freshStorage } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

describeInChromium("the console", () => {
  test("pauses tools and schedules, says who did, and runs a schedule once for one form", async () => {
    const ledger = await startLedger({ tools: TOOLS });
    await ledger.schedule({
      name: "yearly",
      cron: "0 3 1 7 *",
      timeZone: "Europe/Paris",
      tool: "echo",
      overlap: "allow",
    });
    const page = await visit(ledger, "", { viewport: { width: 360, height: 700 } });
    await button(page, "Pause echo").dblclick();
    await shows(page, "by operator:local", "#pauses");

    await link(page, "Schedules").click();
    await shows(page, "0 3 1 7 * Europe/Paris");
    await shows(page, "the tool is paused");
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
    await button(page, "Pause yearly").click();
    await shows(page, "by operator:local", "#schedule-yearly");
    await button(page, "Run now").click();
    await shows(page, "You started a run of yearly.");

    await link(page, "Queues").click();
    await page.clock.install();
    await button(page, "Unpause echo").press("Enter");
    await shows(page, "You unpaused echo.");
    await page.clock.fastForward(10_000);
    await page.locator("#notice").waitFor({ state: "hidden" });
    const form = { name: "yearly", token: "once" };
    await Promise.all([1, 2].map(() => submitForm(ledger, "/schedules/run", form)));
    await expect
      .poll(async () =>
        (await ledger.list({ schedule: "yearly" })).tasks.map(({ status }) => status),
      )
      .toEqual(["completed", "completed"]);
  });

  test("finds schedules, keeps its place, and starts one run for a form on any replica", async () => {
    const storage = await freshStorage();
    const errs = defineTask({ name: "errs", handler: () => ({ content: [], isError: true }) });
    const ledger = await startLedger({ ...storage, tools: [errs] });
    const other = storage.databaseUrl ? await startLedger({ ...storage, tools: [errs] }) : ledger;
    for (const name of ["bill-a", "bill-b", "report"])
      await ledger.schedule({ name, cron: "0 3 1 7 *", timeZone: "Asia/Tokyo", tool: "errs" });
    const page = await visit(ledger, "/schedules?limit=1");
    await page.getByLabel("Search").fill("BILL");
    await button(page, "Search").click();
    await shows(page, "2 schedules found");
    await link(page, "More").click();
    await shows(page, "-07-01 03:00:00 Asia/Tokyo", "#schedule-bill-b");
    await shows(page, "-06-30 18:00:00 UTC");

    const place = page.url();
    await button(page, /^Pause bill-b/).click();
    await button(page, "Unpause bill-b").click();
    await shows(page, "You unpaused bill-b.");
    const token = await page.locator("[name=token]").inputValue();
    await button(page, "Run now").click();
    await shows(page, "You started a run of bill-b.");
    expect(page.url()).toBe(place);

    const runs = async () => (await ledger.list({ schedule: "bill-b" })).tasks;
    await ledger.wait((await runs())[0].id);
    await submitForm(other, "/schedules/run", { name: "bill-b", token });
    await page.reload();
    await shows(page, "error result", "#schedule-bill-b a .state.failed");
    expect(await runs()).toHaveLength(1);
    await button(page, "Run now").click();
    await expect.poll(runs).toHaveLength(2);
  });
});
