import { defineTask, json, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

describeInChromium("the console", () => {
  test("leads from an empty list, which keeps itself current, to a failure and its retry", async () => {
    const ledger = await startLedger({ tools: TOOLS });
    const page = await openPage();
    await page.goto(`${ledger.url}/console/tasks`);
    await shows(page, "No tasks yet");
    await ledger.submit("echo");
    const id = await ledger.submit("throwing");
    await shows(page, "The disk is full");

    await page.getByRole("combobox", { name: "Status" }).selectOption("failed");
    await button(page, "Filter").click();
    await page.waitForURL(/status=failed/);
    expect(await page.locator("tbody tr").count()).toBe(1);
    await link(page, "throwing").click();
    await shows(page, "Attempts");
    await button(page, "Retry from the start").click();
    await link(page, id).waitFor();

    await link(page, "Queues").click();
    await shows(page, "Latest failures");
    // The two failures may fall in different minutes, and so have a bar each.
    expect(await page.locator("rect.failed").first().getAttribute("height")).not.toBe("0");
    expect(page.problems).toEqual([]);
  });

  test("builds a form from a question, keeps what was typed, and works by keyboard", async () => {
    const schema = z.object({
      name: z.string().min(3),
      count: z.number(),
      sure: z.boolean(),
      extras: z.array(z.enum(["ice", "milk"])),
    });
    const order = defineTask({
      name: "order",
      handler: async (_, ctx) =>
        json((await ctx.elicit("order", { message: "What?", schema })).content),
    });
    const ledger = await startLedger({ tools: [order] });
    const id = await ledger.submit("order");
    const page = await openPage();
    await page.goto(`${ledger.url}/console/tasks/${id}`);
    await page.getByLabel("name").focus();
    for (const key of "A l Tab 2 . 5 Tab Space Tab Tab Space".split(" "))
      await page.keyboard.press(key);
    // The page changes around the form.
    await ledger.signal(id, "unrelated");
    await shows(page, "signalled");
    await page.keyboard.press("Enter");

    await shows(page, "Invalid answer");
    await page.getByLabel("name").fill("Alma");
    await page.keyboard.press("Enter");
    await shows(page, "Result");
    expect((await ledger.wait(id)).result.structuredContent).toEqual({
      name: "Alma",
      count: 2.5,
      sure: true,
      extras: ["milk"],
    });
  });

  test("keeps an emptied field empty, also while another question is answered", async () => {
    const schema = z.object({
      note: z.string().default("hello"),
      tags: z.array(z.enum(["x"])).default(["x"]),
    });
    const both = defineTask({
      name: "both",
      async handler(_, ctx) {
        const other = ctx.elicit("other", { message: "Other?", schema: z.object({}) });
        const [reply] = await Promise.all([
          ctx.elicit("mine", { message: "Mine?", schema }),
          other,
        ]);
        return json(reply.content);
      },
    });
    const ledger = await startLedger({ tools: [both] });
    const id = await ledger.submit("both");
    const page = await openPage();
    await page.goto(`${ledger.url}/console/tasks/${id}`);
    await page.getByRole("checkbox").uncheck();
    await page.getByLabel("note").fill("");
    await ledger.answer(id, "other", { action: "decline" });
    await page.locator(".question.closed").waitFor();
    await page.keyboard.press("Enter");
    expect((await ledger.wait(id)).result.structuredContent).toEqual({ note: "", tags: [] });
  });

  test("shows markup in every field as text, and fits a narrow, dark screen", async () => {
    const markup = `"'></pre></textarea><img class=injected src=x onerror=alert(1)>${"w".repeat(90)}`;
    const field = z.enum([markup]).meta({ title: markup, description: markup });
    const hostile = defineTask({
      name: "hostile",
      input: z.looseObject({}),
      retry: { backoffMs: 1 },
      async handler(_, ctx) {
        await ctx.step(markup, () => markup);
        if (ctx.attempt === 1) throw new Error(markup);
        const schema = z.object({ [markup]: field, free: z.string().default(markup) });
        await ctx.elicit(`${markup}?`, { message: markup, schema });
        return markup;
      },
    });
    const ledger = await startLedger({ tools: [hostile] });
    const id = await reaches(
      ledger,
      await ledger.submit("hostile", { [markup]: markup }, { owner: markup }),
      { status: "input_required" },
    );
    const unserved = await ledger.submit(markup);
    const page = await openPage({ viewport: { width: 360, height: 700 }, colorScheme: "dark" });
    async function check() {
      await shows(page, "<img class=injected");
      expect(await page.locator(".injected").count()).toBe(0);
      expect(await page.evaluate(() => document.documentElement.scrollWidth), page.url()).toBe(360);
      const background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      expect(background).toBe("rgb(16, 19, 25)");
    }
    for (const path of [
      "",
      `/tasks?owner=${encodeURIComponent(markup)}`,
      `/tasks?${encodeURIComponent(markup)}=1`,
      `/bulk/cancel?search=${encodeURIComponent(markup)}`,
      `/tasks/${unserved}`,
      `/tasks/${id}`,
    ]) {
      await page.goto(`${ledger.url}/console${path}`);
      await check();
    }
    await page.getByRole("radio").check();
    await button(page, "Answer").click();
    await shows(page, "Result");
    await check();
    expect(page.problems).toEqual([]);
  });
});

test("the console refuses another site's form, even one on this machine, and has a strict policy", async () => {
  const ledger = await startLedger({ tools: TOOLS });
  const id = await ledger.submit("hold");
  const cancel = (headers) =>
    fetch(`${ledger.url}/console/tasks/${id}/cancel`, {
      method: "POST",
      body: new URLSearchParams(),
      headers,
    });
  for (const headers of [{}, { origin: "http://localhost:1" }, { origin: "https://other.example" }])
    expect((await cancel(headers)).status).toBe(403);
  expect((await ledger.get(id)).status).toBe("working");

  const { headers } = await cancel({ origin: ledger.url });
  expect((await ledger.get(id)).status).toBe("cancelled");
  expect(headers.get("content-security-policy")).toMatch(/^default-src 'none'(?!.*unsafe)/);
});
