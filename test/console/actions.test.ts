import { defineTask, NonRetryableError } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, shows } from "../support/browser.js";
import { submitForm, visit } from "../support/console.js";
import { fail, startHandlers } from "../support/handlers.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

const all = async (ledger, filter) => (await ledger.list(filter)).tasks;

describeInChromium("the console's actions", () => {
  test("a second click where Cancel was starts nothing, on a wide screen or a phone", async () => {
    const ledger = await startLedger({ tools: TOOLS });
    for (const width of [1200, 360]) {
      const id = await reaches(ledger, await ledger.submit("hold"), { progress: 1 });
      const page = await visit(ledger, `/tasks/${id}`, { viewport: { width, height: 700 } });
      const { x, y } = await button(page, "Cancel task").boundingBox();
      await page.mouse.click(x + 20, y + 15);
      await shows(page, "You cancelled the task.");
      await page.mouse.click(x + 20, y + 15);
      await page.reload();
      expect(await page.locator("#notice").count()).toBe(0);
      await page.mouse.click(x + 20, y + 15);
      await button(page, "Resume").waitFor();
    }
    expect((await all(ledger)).map((task) => task.status)).toEqual(["cancelled", "cancelled"]);
  });

  test("a diverged task needs attention, and proceeds; a refunded one is resumed from a step", async () => {
    let changed = false;
    const ledger = await startHandlers({
      async order(ctx) {
        if (changed) await ctx.step("screen", () => {});
        await ctx.waitFor("paid");
      },
      ship: (ctx) =>
        ctx
          .step("ship", () => (changed ? "shipped" : fail("No courier")))
          .finally(() => ctx.step("refund", () => {})),
    });
    const id = await ledger.reaches(await ledger.submit("order"), "waiting for a signal");
    const refunded = await ledger.run("ship");
    changed = true;
    await ledger.signal(id, "paid");
    await ledger.reaches(id, "diverged");

    const page = await visit(ledger, "");
    await shows(page, '"screen" instead', "#trouble");
    await link(page, /1 task stopped/).click();
    await link(page, "Proceed with all…").waitFor();
    await page.locator(`#task-${id} a`).click();
    await button(page, "Proceed").click();
    expect((await ledger.wait(id)).status).toBe("completed");

    await page.goto(`${ledger.url}/console/tasks/${refunded.id}`);
    await shows(page, 'followed by "refund"', "#retries");
    expect(await button(page, "Resume").count()).toBe(0);
    await page.getByLabel("The step to run again").selectOption("ship");
    await button(page, "Run again from there").click();
    await shows(page, "shipped");
  });

  test("each form that arrives twice acts once, and the page says what happened", async () => {
    const ledger = await startLedger({ tools: TOOLS });
    const asking = await reaches(ledger, await ledger.submit("ask"), { status: "input_required" });
    const held = await ledger.submit("hold");
    const page = await visit(ledger, "/tasks");
    /** Clicks on a page from which the same form has just been sent twice. */
    async function repeat(id, name, fill = async () => {}) {
      await page.route("**/tasks/*", (route) =>
        route.request().headers()["x-refresh"] ? route.abort() : route.continue(),
      );
      await page.goto(`${ledger.url}/console/tasks/${id}`);
      await fill();
      const [action, fields] = await button(page, name).evaluate((clicked) => [
        clicked.form.getAttribute("action").replace("/console", ""),
        [...new FormData(clicked.form, clicked)],
      ]);
      const sent = await Promise.all([1, 2].map(() => submitForm(ledger, action, fields)));
      expect(sent.map(({ status }) => status)).toEqual([303, 303]);
      await button(page, name).click();
    }

    await repeat(asking, "Answer", () => page.getByLabel("colour").fill("red"));
    await shows(page, "already answered", ".label");
    expect((await ledger.wait(asking)).result.content[0].text).toBe("red");

    await repeat(held, "Send", async () => {
      await page.getByText("Send a message").click();
      await page.getByLabel("Message").fill("hello");
    });
    await shows(page, "sent", "#send");
    expect(
      (await ledger.history(held)).filter(({ event }) => event === "message_sent"),
    ).toHaveLength(1);

    await repeat(held, "Cancel task");
    await shows(page, "The task is already cancelled", "#notice");
    await repeat(held, "Retry from the start");
    await shows(page, "had already been retried", "#notice");
    await repeat(held, "Resume");
    await shows(page, "had already been resumed", "#notice");
    expect((await all(ledger)).filter((task) => task.retryOf === held)).toHaveLength(2);
  });

  test("Resume runs only the step that failed, Retry runs all, and the task links to both", async () => {
    const ran = [];
    const pay = defineTask({
      name: "pay",
      async handler(_, ctx) {
        await ctx.step("reserve", () => ran.push("reserve"));
        await ctx.step("charge", () => {
          if (ran.push("charge") === 2) throw new NonRetryableError("The card was declined");
        });
        return "Paid";
      },
    });
    const ledger = await startLedger({ tools: [pay] });
    const id = await reaches(ledger, await ledger.submit("pay"), { status: "failed" });
    const page = await visit(ledger, `/tasks/${id}`);
    await shows(page, "Keeps its 1 finished step", "#retries");
    await shows(page, 'Runs the step "charge" again', "#retries");
    await button(page, "Resume").dblclick();
    await shows(page, "Paid");
    expect(ran).toEqual(["reserve", "charge", "charge"]);

    await link(page, id).click();
    await button(page, "Retry from the start").click();
    await shows(page, "Paid");
    expect(ran.slice(3)).toEqual(["reserve", "charge"]);
    await link(page, id).click();
    const [retry, resume] = await all(ledger);
    await shows(page, `Resumed as ${resume.id}`);
    await shows(page, `Retried as ${retry.id}`);
    expect(page.problems).toEqual([]);
  });

  test("changing all that match asks first, and reaches only the tasks that were counted", async () => {
    const ledger = await startLedger({ tools: TOOLS });
    const fail = async () => ledger.wait(await ledger.submit("throwing"));
    await Promise.all([fail(), fail(), ledger.submit("hold")]);
    const page = await visit(ledger, "/tasks");
    expect(await link(page, "Retry all").count()).toBe(0);
    expect((await fetch(`${ledger.url}/console/bulk/cancel?search=`)).status).toBe(400);

    await page.goto(`${ledger.url}/console/tasks?tool=throwing`);
    await link(page, "Retry all").click();
    await shows(page, "Retry 2 tasks?");
    const counted = page.url();
    await fail();
    await page.reload();
    await shows(page, "2 failed");
    await button(page, "Retry 2 tasks").click();
    await shows(page, "Retried 2 tasks.");
    await expect.poll(() => all(ledger, { status: "failed" })).toHaveLength(5);
    const again = await submitForm(ledger, counted.split("/console")[1]);
    expect(decodeURIComponent(again.headers.get("set-cookie"))).toContain("Retried 2 tasks.");
    await page.goBack();
    await shows(page, "Retried 2 tasks.", "h1");
    await link(page, "Count again").click();
    await shows(page, "2 already retried or resumed");
    await ledger.retry((await all(ledger, { tool: "throwing" }))[0].id).then(ledger.wait);
    await button(page, "Retry 3 tasks").click();
    await shows(page, "Retried 2 of 3 tasks.");
    await shows(page, "1 already retried or resumed");
    expect(await all(ledger, { tool: "throwing" })).toHaveLength(8);
    await expect.poll(() => all(ledger, { status: "working" })).toHaveLength(1);

    await page.goto(`${ledger.url}/console/tasks?owner=local`);
    await link(page, "Cancel all").click();
    await button(page, "Cancel 1 task").click();
    await shows(page, "Cancelled 1 task.");
    expect(await all(ledger, { status: "cancelled" })).toMatchObject([{ tool: "hold" }]);
  });
});
