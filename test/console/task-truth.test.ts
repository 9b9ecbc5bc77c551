// What a task's page says of a failure, of a tree and of time, against what then happens.
import { NonRetryableError } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, shows } from "../support/browser.js";
import { visit } from "../support/console.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

const fatal = (message) => fail(new NonRetryableError(message));
const ignore = () => {};

function failingOnce() {
  let tries = 0;
  return () => (++tries === 1 ? fail("Declined") : "paid");
}

async function reader(ledger, options?) {
  const page = await visit(ledger, "/workers", options);
  const open = (id) => page.goto(`${ledger.url}/console/tasks/${id}`);
  return Object.assign(page, { open, text: (part) => page.locator(part).innerText() });
}

describeInChromium("what a task's page says", () => {
  test("of where it failed, and of a resume, is true", async () => {
    const [own, byAttempt] = [failingOnce(), failingOnce()];
    const ledger = await startHandlers({
      async ownRetry(ctx) {
        await ctx.step("charge", own, { retry: { backoffMs: 1 } });
        fatal("No address");
      },
      async nextAttempt(ctx) {
        await ctx.step("charge", byAttempt);
        fatal("No address");
      },
      async caught(ctx) {
        await ctx.step("mail", () => fail("Bounced")).catch(ignore);
        fatal("No address");
      },
      async followed(ctx) {
        await ctx.step("mail", () => fail("Bounced")).catch(ignore);
        await ctx.step("ship", () => fatal("No courier"));
      },
      rethrown: (ctx) =>
        ctx
          .step("outer", () => ctx.step("inner", () => fatal("Declined")))
          .finally(() => ctx.step("refund", ignore)),
      async parallel(ctx) {
        const steps = ["a", "b"].map((name) => ctx.step(name, () => fatal("Down")));
        await Promise.allSettled([...steps, ctx.step("c", ignore)]);
        await steps[1];
      },
      parent: (ctx) => ctx.call("part", "caught", {}),
      async undone(ctx) {
        await ctx.step("reserve", ignore, { undo: ignore });
        await ctx.step("charge", () => fatal("Declined"));
      },
      late: {
        deadlineMs: 1000,
        handler: (ctx) => ctx.step("poll", () => fail("Busy"), { retry: { backoffMs: 600_000 } }),
      },
    });
    const late = await ledger.submit("late");
    const page = await reader(ledger);
    const cases = [
      ["ownRetry", "Failed", "succeeded. Runs all that had not finished."],
      ["nextAttempt", "Failed", "succeeded. Runs all that had not finished."],
      ["caught", "Failed", 'Runs the step "mail" again'],
      ["followed", 'Failed in the step "ship"', '"mail" stands. Runs the step "ship" again'],
      ["parallel", 'Failed in the step "b"', 'Runs the steps "a" and "b" again'],
      ["parent", 'Failed in a child of "part"', 'the unsuccessful children of "part" again'],
      ["late", "Failed", 'Runs the step "poll" again'],
    ];
    for (const [tool, heading, effect] of cases) {
      const { id } = await (tool === "late" ? ledger.wait(late) : ledger.run(tool));
      await page.open(id);
      expect(await page.text("#cause h2"), tool).toBe(heading);
      expect(await page.text("#retries"), tool).toContain(effect);
    }

    for (const [tool, choices] of [
      ["rethrown", ["Choose a step", "outer", "refund"]],
      ["undone", []],
    ]) {
      const { id } = await ledger.run(tool);
      const refusal = await ledger.retry(id, { resume: true }).catch(({ message }) => message);
      await page.open(id);
      await shows(page, refusal, "#retries");
      expect(await button(page, "Resume").count()).toBe(0);
      expect(await page.locator("#retries option").allInnerTexts()).toEqual(choices);
    }
    expect(page.problems).toEqual([]);
  });

  test("of its tree counts every failure below it, and marks the branch", async () => {
    const ledger = await startHandlers({
      async node(ctx, { widths, last }) {
        const [width, ...rest] = widths;
        if (!width && last === "throws") fatal("Broken");
        if (!width) return { content: [], isError: last === "returns" };
        const items = Array.from({ length: width }, (_, n) => ({
          widths: n === width - 1 ? rest : [],
          last: rest.length === 0 ? ["throws", "returns", "throws"][n] : undefined,
        }));
        await ctx.map("parts", "node", items, { settled: true });
      },
    });
    const { id } = await ledger.run("node", { widths: [23, 1, 4] });
    const page = await reader(ledger);
    await page.open(id);
    expect(await page.text("#descendants")).toMatch(/^Below it: 2 failed 1 error result/);
    const branch = page.locator("#children li").first();
    expect(await branch.innerText()).toMatch(/parts\[22\] completed 2 failed below 1 error result/);
    expect(await page.locator("#children li li .counts a").allInnerTexts()).toEqual([
      "1 completed",
      "2 failed",
      "1 error result",
    ]);
    for (const [name, rows] of [
      ["2 failed", 2],
      ["1 error result", 1],
    ]) {
      await page.open(id);
      await link(page.locator("#descendants"), name).click();
      await page.waitForURL(/root=/);
      expect(await page.locator("tbody tr").count()).toBe(rows);
    }
  });

  describeOnPostgres("with time and numbers set in SQL", () => {
    test("of its time has each step, try, wait and child, also beside a wait of days", async () => {
      const { url, sql } = await freshDatabase();
      const [charge, shipped] = [failingOnce(), gate()];
      const ledger = await startHandlers(
        {
          async order(ctx) {
            await ctx.step("charge", charge, { retry: { backoffMs: 20 } });
            await ctx.waitFor("packed");
            await ctx.call("label", "print", {});
            await ctx.step("ship", () => shipped.then(() => fatal("No courier")));
          },
          print: () => "printed",
        },
        { databaseUrl: url },
      );
      const id = await ledger.reaches(await ledger.submit("order"), "waiting for a signal");
      await sql.begin(async (tx) => {
        await tx`set local session_replication_role = replica`;
        await tx`update taskledger.tasks set created_at = created_at - interval '3 days'`;
        await tx`update taskledger.task_events set at = at - interval '3 days'`;
        await tx`update taskledger.task_steps set created_at = created_at - interval '3 days',
          started_at = started_at - interval '3 days', settled_at = settled_at - interval '3 days'`;
      });
      await ledger.signal(id, "packed");
      const page = await reader(ledger, { viewport: { width: 390, height: 800 } });
      await page.open(id);
      await shows(page, 'In the step "ship"');
      await shows(page, "ship running", "#timeline");
      shipped.open();
      await shows(page, "ship failed", "#timeline");

      const rows = await page.locator("#timeline li > div").allInnerTexts();
      expect(rows.map((row) => row.trim())).toEqual([
        "The task",
        "charge 2 tries",
        "packed signal",
        "label[0] print",
        "ship failed",
      ]);
      expect(await page.text("#steps")).toMatch(/failed at first\s+Declined/);
      expect(await page.text("#timeline .spent")).toMatch(/queued .*running .*waiting 3d/s);
      const bars = (name) => page.locator(`#lane-${name} svg`);
      expect(await bars("step-charge").getAttribute("aria-label")).toMatch(
        /failed .*, backing off .*, done/,
      );
      const box = (name) => bars(name).locator("rect:not(.cut)").last().boundingBox();
      const [wait, ship] = [await box("signal-packed"), await box("step-ship")];
      expect(wait.x + wait.width).toBeLessThanOrEqual(ship.x + 1);
      expect(ship.width).toBeGreaterThan(10);
      expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(390);

      await page.open((await ledger.wait(await ledger.retry(id, { resume: true }))).id);
      expect(await page.text("#timeline")).toMatch(/ship failed.*3 calls kept from/s);
      expect(await page.text("#timeline")).not.toContain("3d");
      expect(page.problems).toEqual([]);
    });

    test("of its data is exact, on the owner's page too", async () => {
      const { url, sql } = await freshDatabase();
      const ledger = await startHandlers({ job: hang }, { databaseUrl: url, worker: false });
      const json = '{"id": 9007199254740993}';
      const [{ id }] = await sql`select taskledger.submit('job', ${json}::text) as id`;
      const result = `{"content": [], "structuredContent": ${json}}`;
      await sql`select taskledger.complete(${id}, ${result}::text)`;
      const page = await reader(ledger);
      const exact = (part) => page.locator(part).textContent();
      await page.open(id);
      for (const part of ["#arguments dd", "#arguments pre", "#result dd", "#result pre"])
        expect(await exact(part)).toContain("9007199254740993");
      await page.goto(`${ledger.url}/tasks/${id}`);
      expect(await exact("#result pre")).toContain('"id": 9007199254740993');
    });
  });

  test("fits a few screens, however much the task has made", async () => {
    const long = "line\n".repeat(3000);
    const ledger = await startHandlers({
      async job(ctx) {
        await ctx.emit(long);
        for (let n = 0; n < 55; n++) await ctx.attach(`file ${n}`, "x");
        for (let n = 0; n < 60; n++) ctx.log.info(`Line ${n}`);
        await ctx.map("parts", "part", Array(40).fill({}));
        return long;
      },
      part: ignore,
    });
    const { id } = await ledger.run("job", { long });
    const page = await reader(ledger, { viewport: { width: 390, height: 800 } });
    await page.open(id);
    for (const section of await page.locator("section").all())
      expect((await section.boundingBox()).height).toBeLessThan(800);
    expect(await page.locator("#timeline li").count()).toBeLessThan(40);
    await link(page.locator("#files"), "First").click();
    await link(page, "file 0").waitFor();
  });
});
