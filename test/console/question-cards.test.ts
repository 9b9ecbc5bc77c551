import { json, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { freshStorage } from "../support/database.js";
import { gate } from "../support/ledger.js";
import { ADMIN, startWithPeople } from "../support/people.js";
import { cli } from "../support/processes.js";
import { probe, serversFile, toolNames } from "../support/servers.js";
import { bearer } from "../support/wire.js";

const PHONE = { viewport: { width: 390, height: 760 } };
const BOB = "bob,finance";
const approval = { schema: z.object({}), approvers: "finance" };
const pay = async (ctx, { message, timeoutMs }) =>
  json(await ctx.elicit("ok", { ...approval, message, timeoutMs }));

async function open(ledger, key, path, options?) {
  const page = await openPage(options);
  const cookie = { name: "taskledger_key", value: encodeURIComponent(key), url: ledger.url };
  await page.context().addCookies([cookie]);
  await page.goto(ledger.url + path);
  return Object.assign(page, {
    card: (text) => page.locator(".question", { hasText: text }),
    refresh: () => page.evaluate(() => document.dispatchEvent(new Event("visibilitychange"))),
  });
}

/** Like `shows`, without waiting for the page's next refresh. */
const comes = (page, text, part = page.locator("main")) =>
  expect.poll(() => page.refresh().then(() => part.innerText())).toMatch(text);

const ask = async (ledger, tool, args) =>
  ledger.reaches(await ledger.submit(tool, args, { owner: "ann" }), "waiting for an answer");
const run = (ledger, key, args, input?) =>
  cli(args, { env: { TASKLEDGER_URL: ledger.url, TASKLEDGER_KEY: key }, input });

describeInChromium("a question's card", () => {
  test("stays and says who settled it and how, also to someone who presses too late", async () => {
    const ledger = await startWithPeople({
      pay,
      async raced(ctx, { message }) {
        const ok = ctx.elicit("ok", { ...approval, message });
        await ctx.race({ ok, stop: ctx.waitFor("stop") });
      },
      other: (ctx) => ctx.elicit("ok", { ...approval, message: "Sue?", approvers: "legal" }),
    });
    const [yes, no, cancelled, mine, raced, other] = await Promise.all([
      ...["Yes?", "No?", "Stop?", "Mine?"].map((message) => ask(ledger, "pay", { message })),
      ask(ledger, "raced", { message: "Race?" }),
      ask(ledger, "other", {}),
    ]);
    const page = await open(ledger, BOB, "/console/approvals");
    const owner = await open(ledger, "ann,finance", `/tasks/${yes}`);
    await shows(owner, "your own, so someone else with the scope finance must answer");
    expect(await owner.locator(".question button").count()).toBe(0);

    await page.route("**/approvals?since=*", (route) => route.abort());
    await ledger.answer(yes, "ok", { action: "accept" }, { by: "cat" });
    await ledger.answer(no, "ok", { action: "decline" }, { by: "cat" });
    await ledger.answer(other, "ok", { action: "accept" }, { by: "lena" });
    await ledger.cancel(cancelled);
    await ledger.signal(raced, "stop");
    await button(page.card("No?"), "Approve").click();
    await shows(page, "cat has already answered, so this answer does not count. Declined by cat");
    await page.unrouteAll();
    await button(page.card("Mine?"), "Approve").click();
    for (const [message, how] of [
      ["Yes?", /Approved by cat at \d\d:\d\d UTC/],
      ["No?", /Declined by cat/],
      ["Mine?", /Approved by bob/],
      ["Stop?", /Withdrawn: the task was cancelled/],
      ["Race?", /Withdrawn: the task went on/],
    ]) {
      await comes(page, how, page.card(message).locator(".label"));
      expect(await button(page.card(message), "Approve").isDisabled()).toBe(true);
    }
    await comes(owner, "Approved by cat");
    await shows(page, "Approved Mine?", "#answers");
    await shows(page, mine, "#answers");

    const late = await ledger.submit("pay", { message: "Late?", timeoutMs: 1 }, { owner: "ann" });
    await ledger.wait(late);
    const headers = { "x-refresh": "1" };
    const refresh = await page.request.get(`${ledger.url}/console/approvals`, { headers });
    expect(await refresh.text()).toMatch(new RegExp(`${late}%2Fok" data-settled="Timed out at`));
    expect(await refresh.text()).not.toMatch(new RegExp(`lena|${other}`));
    expect([...page.problems, ...owner.problems]).toEqual([]);
  });

  test("keeps what was typed, and says plainly what the form or a refinement refuses", async () => {
    const slow = gate();
    const schema = z.object({
      note: z
        .string()
        .min(3)
        .refine(async (note) => note !== "slow" || !(await slow), "Too slow")
        .refine((note) => !note.includes("rude"), "Be polite"),
      size: z.enum(["s", "m"]).optional(),
      gift: z.boolean().optional(),
    });
    const ledger = await startWithPeople({
      order: async (ctx) => json((await ctx.elicit("q#1", { message: "What?", schema })).content),
    });
    const id = await ask(ledger, "order", {});
    const page = await open(ledger, "ann", `/tasks/${id}`, PHONE);
    const note = page.getByLabel("note");
    async function send(text) {
      await note.fill(text);
      await page.keyboard.press("Enter");
    }
    await page.getByLabel("m", { exact: true }).check();
    await page.getByLabel("Yes").check();
    await send("no");
    await shows(page, "Enter at least 3 characters.");
    await send("a\nrude");
    await shows(page, "Your answer was not accepted. note: Be polite.");
    expect(await note.inputValue()).toBe("a\nrude");

    await page.evaluate(() => sessionStorage.clear());
    await page.reload();
    expect(await note.inputValue()).toBe("a\nrude");
    expect(await page.getByLabel("Yes").isChecked()).toBe(true);
    const operator = await open(ledger, `olga,${ADMIN}`, `/console/tasks/${id}`);
    await shows(operator, "An earlier answer was not accepted");
    expect(await operator.getByLabel("note").inputValue()).toBe("");

    await send("slow");
    await expect.poll(() => button(page, "Answer").isDisabled()).toBe(true);
    slow.open(true);
    await comes(page, "Too slow");
    for (const blank of await page.getByLabel("Leave blank").all()) await blank.check();
    await send("two\nlines");
    expect((await ledger.wait(id)).result.structuredContent).toEqual({ note: "two\nlines" });
    await comes(operator, /Answered by ann/);
    expect(await page.locator(".question").count()).toBe(1);
    expect(page.problems).toEqual([]);
  });

  test("gives no answer to a question that new code has asked again in other words", async () => {
    const storage = await freshStorage("postgres");
    const deploy = (message, fields) => {
      const request = { ...approval, message, schema: z.object(fields) };
      return startWithPeople(
        { pay: async (ctx) => json(await ctx.elicit("ok", request)) },
        storage,
      );
    };
    const old = await deploy("Pay 11?", { note: z.string() });
    const id = await ask(old, "pay", {});
    await old.close();
    const ledger = await deploy("Pay 9,999?", { account: z.string(), note: z.string() });
    const bob = await open(ledger, BOB, "/console/approvals");
    const cat = await open(ledger, "cat,finance", "/console/approvals");
    await cat.route("**/approvals?since=*", (route) => route.abort());
    for (const [page, reply] of [
      [bob, "Your answer was not accepted. account: Fill this in."],
      [cat, "The question has changed, so this answer does not count."],
    ]) {
      await page.getByLabel("note").fill("for lunch");
      await button(page, "Answer").click();
      await comes(page, reply);
    }
    const changed = bob.card("Pay 9,999?");
    expect(await changed.getByLabel("account").inputValue()).toBe("");
    await changed.getByLabel("account").fill("A-1");
    await button(changed, "Answer").click();
    await comes(bob, "Answered by bob", changed);
    await comes(bob, "Replaced by a changed question", bob.card("Pay 11?"));
    const { content } = (await ledger.wait(id)).result.structuredContent;
    expect(content).toEqual({ account: "A-1", note: "for lunch" });
  });

  test("shows a call's arguments exactly and by name, and sends long text only when asked", async () => {
    const server = await probe("2026", "http");
    const taskledger = { tools: { effect: { approvers: "finance" } } };
    const servers = serversFile({ probe: { ...server.entry, taskledger } });
    const ledger = await startWithPeople({}, { servers });
    await expect.poll(() => toolNames(ledger.url, bearer("ann"))).toContain("effect");
    const page = await open(ledger, BOB, "/console/approvals", PHONE);
    const content = Array.from({ length: 800 }, (_, n) => `say("line ${n + 1}");`).join("\n");
    const cases = {
      amount: [9999, "9999"],
      as_text: ["9999", '"9999"'],
      most: [2 ** 53 - 1, "9007199254740991"],
      empty: ["", '""'],
      none: [{}, "{}"],
      to: ["a\u202eb\u200b\u00a0\0\ud83d ", '"a⟨U+202E⟩b⟨U+200B⟩⟨U+00A0⟩⟨U+0000⟩⟨U+D83D⟩␣"'],
      fake: ["⟨U+202E⟩␣<b>", '"⟨U+27E8⟩U+202E⟩⟨U+2423⟩<b>"'],
      lines: ["\na \r\n\tb  \n\n", "↵a ⟨U+000D⟩\n⇥b␣␣↵↵"],
      edits: [[{ "a: b": null, text: "x\ny" }], '[0]:\n  "a: b": null\n  text:\n    │ x\n    │ y'],
    };
    const args = Object.fromEntries(Object.entries(cases).map(([name, [value]]) => [name, value]));
    const id = await ask(ledger, "effect", { content, ...args });
    await comes(page, 'Let ann call effect on the server "probe"?');
    expect(await page.locator("dt").allInnerTexts()).toEqual([...Object.keys(cases), "content"]);
    expect(await page.locator("dd pre").allTextContents()).toEqual(
      Object.values(cases).map(([, shown]) => shown),
    );
    expect((await page.card("effect").boundingBox()).height).toBeLessThan(1000);
    expect(await page.content()).not.toContain("line 400");
    await page.getByText("Show text, 800 lines").click();
    await expect.poll(() => page.locator(".fold pre").textContent()).toBe(content);
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThan(391);

    const operator = await fetch(`${ledger.url}/console/tasks/${id}`, {
      headers: { cookie: `taskledger_key=${encodeURIComponent(`olga,${ADMIN}`)}` },
    });
    const forms = (await operator.text()).match(/(?<=action="[^"]*\/tasks\/[^"]*\/)\w+/g);
    expect(forms).toEqual(["cancel"]);

    const [{ arguments: given }] = (await ledger.api(BOB, "/approvals"))[1].approvals;
    expect(given).toEqual({ content, ...args });
    const listed = await run(ledger, BOB, ["approvals"]);
    expect(listed.stdout).toMatch(/as_text: "9999".*content: \(text, 800 lines, not shown\)/s);
    const { stderr } = await run(ledger, BOB, ["answer", id], "yes\n");
    expect(stderr).toMatch(/a⟨U\+202E⟩b.*│ say\("line 800"\);/s);
    expect((await ledger.wait(id)).status).toBe("completed");
    await link(page, "Your answers").click();
    await shows(page, 'amount: 9999, as_text: "9999"', "#answers");
    expect(page.problems).toEqual([]);
  });

  test("says which child asks, folds a long message, and offers no button that is refused", async () => {
    const common = Object.fromEntries(Array.from({ length: 30 }, (_, n) => [`flag${n}`, true]));
    const message = `Pay \u202ethese?\n${"a line\n".repeat(800)}the end`;
    const items = [1, 2, 3].map((n) => ({ ...common, message, order: { id: `A-${n}` } }));
    const ledger = await startWithPeople({ pay, batch: (ctx) => ctx.map("orders", "pay", items) });
    const id = await ledger.submit("batch", {}, { owner: "ann" });
    const page = await open(ledger, `olga,${ADMIN}`, `/console/tasks/${id}`);
    await expect.poll(() => page.refresh().then(() => page.card("").count())).toBe(3);
    const card = page.card("orders[1]");
    expect(await card.locator("h2").innerText()).toBe("Pay ⟨U+202E⟩these?");
    expect(await card.innerText()).toMatch(/Asked by pay.*order\.id: "A-2".*the scope finance/s);
    expect(await page.locator(".question button").count()).toBe(0);
    const child = (await link(card, "pay").getAttribute("href")).split("/").at(-1);
    await ledger.cancel(child);
    await comes(page, "the task was cancelled", card);

    const again = await ledger.retry((await ledger.wait(id)).id);
    for (const [key, path, links] of [
      ["ann", `/tasks/${again}`, 1],
      [BOB, "/console/approvals", 0],
    ]) {
      const other = await open(ledger, key, path);
      await comes(other, "orders[1]");
      expect(await other.card("orders[1]").getByRole("link").count()).toBe(links);
      expect(await other.content()).not.toContain("A-2");
    }
  });
});
