import { readFileSync } from "node:fs";
import { defineTask, json, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, shows } from "../support/browser.js";
import { visit } from "../support/console.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

const PIXEL =
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

async function pageOfFinished(handler, tools = []) {
  const ledger = await startLedger({ tools: [defineTask({ name: "job", handler }), ...tools] });
  const id = await ledger.submit("job");
  await ledger.wait(id);
  return Object.assign(await visit(ledger, `/tasks/${id}`), { ledger, id });
}

async function download(page, from) {
  const [file] = await Promise.all([page.waitForEvent("download"), from.click()]);
  return readFileSync(await file.path(), "utf8");
}

describeInChromium("a task's page", () => {
  test("shows a result as content, with the raw JSON a click away and what is large as a download", async () => {
    const large = "word ".repeat(100_000);
    const html = Buffer.from("<script>alert(1)</script>").toString("base64");
    const page = await pageOfFinished(() => ({
      content: [
        { type: "text", text: "First line\nSecond line" },
        { type: "image", mimeType: "image/png", data: PIXEL },
        { type: "resource_link", name: "The report", uri: "https://example.com/report" },
        { type: "resource_link", name: "A trap", uri: "javascript:alert(1)" },
        { type: "text", text: large },
        { type: "resource", resource: { uri: "file:///page", mimeType: "text/html", blob: html } },
      ],
      structuredContent: { rows: [{ city: "Oslo", degrees: 4 }] },
    }));
    await shows(page, "First line\nSecond line", "#result");
    await expect
      .poll(() => page.locator("#result img").evaluate((img) => img.naturalWidth))
      .toBe(1);
    expect(await link(page, "The report").getAttribute("href")).toBe("https://example.com/report");
    expect(await link(page, "A trap").count()).toBe(0);
    expect(await page.locator("#result td").allInnerTexts()).toEqual(["Oslo", "4"]);
    expect((await page.content()).length).toBeLessThan(60_000);
    expect(await download(page, link(page, "Download all 500,000 characters"))).toBe(large);
    const { headers } = await fetch(`${page.url()}/content/5`);
    expect(headers.get("content-type")).toBe("application/octet-stream");

    expect(await page.locator("#result").innerText()).not.toContain('"type"');
    await page.locator("#result summary").press("Enter");
    await shows(page, '"type": "text"', "#result");
    const whole = await download(page, link(page.locator("#result"), "Download the JSON"));
    expect(JSON.parse(whole)).toEqual((await page.ledger.get(page.id)).result);
    expect(page.problems).toEqual([]);
  });

  test("shows output as it grows, and offers attached files", async () => {
    const writer = defineTask({
      name: "writer",
      async handler(_, ctx) {
        await ctx.emit("Once upon");
        await ctx.waitFor("go");
        await ctx.emit(" a time");
        return { content: [await ctx.attach("a/b 50%.csv", "x,y", { mimeType: "text/csv" })] };
      },
    });
    const ledger = await startLedger({ tools: [writer] });
    const id = await ledger.submit("writer");
    const page = await visit(ledger, `/tasks/${id}`);
    await shows(page, "Once upon");
    await ledger.signal(id, "go");
    await shows(page, "Once upon a time", "#output");
    for (const part of ["#result", "#files"])
      expect(await download(page, link(page.locator(part), "a/b 50%.csv"))).toBe("x,y");
    const { headers } = await fetch(`${page.url()}/files/output`);
    expect(headers.get("content-security-policy")).toMatch(/^sandbox/);
  });

  test("puts the cause of a failure first, and pages through long lists", async () => {
    const page = await pageOfFinished(async (_, ctx) => {
      await ctx.step("large", () => "x".repeat(5000));
      for (let n = 1; n <= 120; n++) await ctx.step(`part ${n}`, () => n);
      for (let n = 1; n <= 60; n++) ctx.log.info(`Line ${n}`, { n });
      await ctx.step("upload", function sendToBucket() {
        throw new NonRetryableError("The bucket is gone", { cause: new Error("ECONNRESET") });
      });
    });
    expect(await page.locator("section").first().innerText()).toMatch(
      /^Failed in the step "upload"\s+The bucket is gone: ECONNRESET/,
    );
    await shows(page, "sendToBucket", "#cause");
    await shows(page, 'Line 60 {"n":60}', "#cause");
    await shows(page, "13–62 of 62", "#log");
    await shows(page, "73–122 of 122", "#steps");
    expect(await page.locator("#history li").count()).toBe(50);
    await link(page.locator("#steps"), "First").click();
    await shows(page, "1–50 of 122", "#steps");
    const value = await download(page, link(page.locator("#steps"), "Download"));
    expect(JSON.parse(value)).toHaveLength(5000);
    await link(page.locator("#history"), "First").click();
    await shows(page, "created", "#history");
    await link(page.locator("#steps"), "Later").click();
    await shows(page, "51–100 of 122", "#steps");
    await shows(page, "created", "#history");
  });

  test("shows the tree with counts by status, and a failed child among many", async () => {
    const part = defineTask({
      name: "part",
      input: { n: z.number() },
      handler: ({ n }, ctx) => (n === 29 ? ctx.call("inner", "throwing", {}) : n),
      retry: { maxAttempts: 1 },
    });
    const items = Array.from({ length: 30 }, (_, n) => ({ n }));
    const page = await pageOfFinished(
      async (_, ctx) => (await ctx.map("parts", part, items, { settled: true })).length,
      [part, ...TOOLS],
    );
    expect(await page.locator("#children > * > .counts a").allInnerTexts()).toEqual([
      "29 completed",
      "1 failed",
      "List all 30",
    ]);
    expect(await page.locator("#children > * > ul > li").count()).toBe(20);
    await shows(page, "The disk is full", "#children li li");
    await link(page, "29 completed").click();
    await expect.poll(() => page.locator("tbody tr").count()).toBe(29);
    await link(page, "part").first().click();
    await link(page, page.id).waitFor();
  });

  test("gives each field its control, title and bounds, and an error beside it", async () => {
    const schema = {
      type: "object",
      properties: {
        day: { type: "string", format: "date", title: "Day" },
        at: {
          type: "string",
          format: "date-time",
          title: "Start",
          default: "2026-05-01T12:00:30+02:00",
        },
        email: { type: "string", format: "email", title: "Email" },
        why: { type: "string", minLength: 10, maxLength: 2000, title: "Reason" },
        seats: { type: "integer", minimum: 1, maximum: 9, title: "Seats" },
        size: { type: "string", oneOf: [{ const: "s", title: "Small room" }] },
      },
      required: ["day", "why"],
    };
    const book = defineTask({
      name: "book",
      handler: async (_, ctx) =>
        json((await ctx.elicit("book", { message: "When?", schema })).content),
    });
    const ledger = await startLedger({ tools: [book] });
    const id = await reaches(ledger, await ledger.submit("book"), { status: "input_required" });
    const page = await visit(ledger, `/tasks/${id}`);
    const field = (name) => page.getByLabel(name, { exact: true });
    const types = ["Day", "Start", "Email", "Reason", "Seats"].map((name) =>
      field(name).evaluate((control) => control.type),
    );
    expect(await Promise.all(types)).toEqual([
      "date",
      "datetime-local",
      "email",
      "textarea",
      "number",
    ]);
    await shows(page, "10 to 2,000 characters");
    await shows(page, "1 to 9");
    expect(await field("Start").inputValue()).toBe("2026-05-01T10:00:30");

    await field("Day").fill("2026-05-01");
    await field("Start").fill("2026-05-01T09:15");
    await field("Email").fill("ann@example.com");
    await field("Reason").fill("\nShort");
    await field("Small room").check();
    await button(page, "Answer").click();
    await shows(page, "10 characters", ".field:has([aria-invalid]) .bad");
    await expect.poll(() => page.locator("textarea:focus").inputValue()).toBe("\nShort");
    // The page goes on updating, at its own address.
    await ledger.signal(id, "unrelated");
    await shows(page, "signalled");
    expect(page.url()).toBe(`${ledger.url}/console/tasks/${id}`);

    await field("Reason").fill("Line one\nLine two");
    await button(page, "Answer").click();
    expect((await ledger.wait(id)).result.structuredContent).toEqual({
      day: "2026-05-01",
      at: "2026-05-01T09:15:00Z",
      email: "ann@example.com",
      why: "Line one\nLine two",
      size: "s",
    });
  });
});
