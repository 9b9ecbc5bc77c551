import { Hono } from "hono";
import { json, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { startHandlers } from "../support/handlers.js";
import { gate, listen } from "../support/ledger.js";
import { ADMIN, startWithPeople } from "../support/people.js";

const MARKUP = "<script>alert(1)</script>";
const PHONE = { viewport: { width: 375, height: 700 } };
const schema = z.object({ note: z.string().min(3) });
const ask = async (ctx, { message = "Why?" }) => json(await ctx.elicit("q", { message, schema }));
const pay = async (ctx, { message = "Pay?" }) =>
  json(await ctx.elicit("ok", { message, schema: z.object({}), approvers: "finance" }));

function visit(ledger, key, path, form?) {
  return fetch(`${ledger.url}/tasks${path}`, {
    method: form ? "POST" : "GET",
    body: form && new URLSearchParams(form),
    headers: { cookie: `taskledger_key=${encodeURIComponent(key)}`, origin: ledger.url },
    redirect: "manual",
  });
}

async function signIn(page, url, key) {
  await page.goto(url);
  await page.getByLabel("Key or token").fill(key);
  await button(page, "Sign in").click();
}

/** Returns a check that all that can be pressed now is still there, and in the same place. */
async function pin(page) {
  const pinned = await page.evaluateHandle(() => [
    ...document.querySelectorAll("main :is(a, button, textarea, input:not([type=hidden]))"),
  ]);
  const places = () =>
    pinned.evaluate((all) =>
      all
        .map((each) => each.getBoundingClientRect())
        .map(({ x, y }) => [x, Math.round(y + scrollY)]),
    );
  const before = await places();
  return async () => expect(await places()).toEqual(before);
}

describeInChromium("the owner's pages", () => {
  test("follow a task to its result on a phone, and nothing moves or loses its text", async () => {
    const [more, last] = [gate(), gate()];
    async function report(ctx) {
      await ctx.emit("first line\n");
      await ctx.step("more", () => more);
      await ctx.progress({ progress: 3, total: 10, message: `${MARKUP} ${"long ".repeat(60)}` });
      await ctx.emit("another line\n".repeat(60));
      await ctx.attach("report.csv", "a,b", { mimeType: "text/csv" });
      await Promise.all([
        ctx.elicit("one", { message: "First?", schema }),
        ctx.elicit("two", { message: "Second?", schema }),
        ctx.call("child", "ask", { message: "Third?" }),
      ]);
      await ctx.step("last", () => last);
      return json({ said: await ctx.receive("said") });
    }
    const messages = z.object({ text: z.string() });
    const ledger = await startWithPeople({ ask, report: { messages, handler: report } });
    const host = await listen(new Hono().route("/ops", ledger.app));
    const id = await ledger.submit("report", { month: "May" }, { owner: "ann" });
    const page = await openPage(PHONE);
    await signIn(page, `${host}/ops/tasks/${id}`, "ann");
    await shows(page, "first line");
    await page.getByLabel("Message").fill("two\nlines");
    let unmoved = await pin(page);
    more.open();
    for (const text of ["3 of 10", "First?", "Second?", "Asked by ask", "report.csv"])
      await shows(page, text);
    await unmoved();
    await page.locator("#below").click();

    const card = (message) => page.locator(".question", { hasText: message });
    await card("Third?").getByLabel("note").fill("no");
    await card("Second?").getByLabel("note").fill("half done");
    await button(card("Third?"), "Answer").click();
    await shows(page, "Invalid answer");
    await card("Third?").getByLabel("note").fill("because");
    unmoved = await pin(page);
    await ledger.answer(id, "one", { action: "decline" });
    await shows(page, "Declined by library");
    expect(await button(card("First?"), "Answer").isDisabled()).toBe(true);
    await button(card("Third?"), "Answer").click();
    await shows(page, "Answered by ann");
    expect(await card("Second?").getByLabel("note").inputValue()).toBe("half done");
    await button(card("Second?"), "Answer").click();
    await button(page, "Send").click();
    await shows(page, "Your message is sent");
    last.open();
    await shows(page, "two\nlines", "#cards");
    await shows(page, "completed");
    await unmoved();

    const file = await page.request.get(
      host + (await link(page, "report.csv").getAttribute("href")),
    );
    expect(await file.text()).toBe("a,b");
    const actors = (await ledger.history(id)).map(({ event, actor }) => `${event} ${actor}`);
    expect(actors).toEqual(expect.arrayContaining(["answered ann", "message_sent ann"]));
    expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThan(376);
    expect(page.problems).toEqual([]);
  });

  test("list tasks without moving a row, take a message's fields, and cancel, with authentication off", async () => {
    const messages = z.object({
      size: z.number().max(5).default(1),
      loud: z.boolean().default(false),
    });
    const ledger = await startHandlers({
      ask,
      tune: {
        messages,
        handler: async (ctx) => json([await ctx.receive("1"), await ctx.receive("2")]),
      },
    });
    const page = await openPage(PHONE);
    await page.goto(`${ledger.url}/tasks/`);
    await shows(page, "No tasks");
    const id = await ledger.submit("ask", { message: MARKUP });
    await shows(page, `Waiting for an answer: ${MARKUP}`);
    const unmoved = await pin(page);
    const tune = await ledger.submit("tune");
    await link(page, "Newer").waitFor();
    await unmoved();
    await link(page, id.slice(-6)).click();
    await button(page, "Cancel task").click();
    await shows(page, "You cancelled the task");
    expect((await ledger.history(id)).at(-1)).toMatchObject({ event: "cancelled", actor: "local" });

    await page.goto(`${ledger.url}/tasks/${tune}`);
    await page.getByLabel("Yes").check();
    for (const [size, reply] of [
      ["9", "Enter 5 or less."],
      ["4", "is sent"],
    ]) {
      await page.locator("#message").evaluate((form) => form.setAttribute("novalidate", ""));
      await page.getByLabel("size").fill(size);
      await button(page, "Send").click();
      await shows(page, reply);
    }
    await button(page, "Send").click();
    await shows(page, "Fill in the next message first");
    await page.getByLabel("size").press("ArrowUp");
    await button(page, "Send").click();
    expect(JSON.parse(await ledger.text(tune))).toEqual([
      { size: 4, loud: true },
      { size: 2, loud: false },
    ]);
    expect(page.problems).toEqual([]);
  });

  test("a link to one task's approval serves approvers and operators, also for a child's", async () => {
    const ledger = await startWithPeople({
      pay,
      order: (ctx) => ctx.call("child", "pay", { message: "Pay 11?" }),
    });
    await ledger.submit("pay", { message: "Pay 9,999?" }, { owner: "ann" });
    const id = await ledger.submit("order", {}, { owner: "ann" });
    const page = await openPage();
    const url = `${ledger.url}/console?task=${id}`;
    await signIn(page, url, `olga,${ADMIN}`);
    await shows(page, "not for you");
    await link(page, "Open the task").waitFor();
    for (const key of [`cat,finance,${ADMIN}`, "bob,finance"]) {
      await button(page, "Sign out").click();
      await shows(page, "Sign in");
      await signIn(page, url, key);
      await shows(page, "Pay 11?");
    }
    await button(page, "Approve").click();
    expect((await ledger.wait(id)).status).toBe("completed");
    expect(await page.locator("main").innerText()).not.toContain("9,999");
  });
});

test("someone else's task is an unknown one on every route, even to an admin", async () => {
  async function make(ctx) {
    await ctx.attach("a.txt", "secret");
    return "secret";
  }
  const ledger = await startWithPeople({ make, ask: { messages: z.string(), handler: ask } });
  const done = (await ledger.wait(await ledger.submit("make", {}, { owner: "ann" }))).id;
  const open = await ledger.reaches(
    await ledger.submit("ask", {}, { owner: "ann" }),
    "waiting for an answer",
  );
  const form = { question: "q", reply: "accept", field0: "fine", message: "hi" };
  const routes = [
    ...["", "/files/a.txt", "/files/output", "/result.json", "/content/0"].map((path) => [
      done,
      path,
    ]),
    ...["/send", "/answer", "/cancel"].map((path) => [open, path, form]),
  ];
  async function reply(...how) {
    const response = await visit(ledger, ...how);
    return [response.status, await response.text()];
  }
  for (const [id, path, body] of routes) {
    const unknown = await reply(`olga,${ADMIN}`, `/${crypto.randomUUID()}${path}`, body);
    expect(unknown[0]).toBe(404);
    expect(await reply(`olga,${ADMIN}`, `/${id}${path}`, body)).toEqual(unknown);
    expect((await reply("", `/${id}${path}`, body))[0]).toBe(401);
    expect((await reply("ann", `/${id}${path}`, body))[0]).toBe(body ? 303 : 200);
  }
  expect((await reply(`olga,${ADMIN}`, ""))[1]).toContain("No tasks");
  const foreign = await fetch(`${ledger.url}/tasks/${open}/cancel`, {
    method: "POST",
    headers: { cookie: "taskledger_key=ann", origin: "http://localhost:1" },
  });
  expect(foreign.status).toBe(403);
});

test("an owner gets no approval, stack or log, and sends only with the tool's scopes", async () => {
  function crash(ctx) {
    ctx.log.info("a private line");
    throw new NonRetryableError("It broke");
  }
  const ledger = await startWithPeople({
    crash,
    pay: { requiredScopes: ["shop"], messages: z.string(), handler: pay },
  });
  const read = async (key, id) => (await visit(ledger, key, `/${id}`)).text();
  const failed = await ledger.wait(await ledger.submit("crash", {}, { owner: "ann" }));
  expect(await read("ann", failed.id)).toContain("It broke");
  expect(await read("ann", failed.id)).not.toMatch(/private line|owner\.test/);
  expect((await visit(ledger, "ann", `/${failed.id}/error.json`)).status).toBe(404);

  const id = await ledger.reaches(
    await ledger.submit("pay", {}, { owner: "ann" }),
    "waiting for an answer",
  );
  const page = await read("ann,finance", id);
  expect(page).toMatch(/Waiting for approval.*which you lack: shop/s);
  expect(page).not.toContain("/answer");
  const post = async (key, path, form) => (await visit(ledger, key, `/${id}/${path}`, form)).status;
  expect(await post("ann,finance", "answer", { question: "ok", reply: "accept" })).toBe(403);
  expect(await post("ann", "send", { message: "hi" })).toBe(403);
  expect(await post("ann,shop", "send", { message: "hi" })).toBe(303);
});

test("with authentication off on a network, a link works and nothing is listed", async () => {
  const ledger = await startHandlers(
    { ask },
    { auth: "none", publicUrl: "http://tasks.example/x" },
  );
  const id = await ledger.submit("ask");
  expect(await (await visit(ledger, "", `/${id}`)).text()).toContain(`"/x/tasks/${id}/cancel"`);
  expect((await fetch(`${ledger.url}/x/tasks/style.css`)).status).toBe(200);
  expect((await visit(ledger, "", "")).status).toBe(403);

  const host = new Hono().route("/", ledger.app).get("/tasks/:name", (c) => c.text("the host's"));
  const own = await host.request("/tasks/7");
  expect([await own.text(), own.headers.get("content-security-policy")]).toEqual([
    "the host's",
    null,
  ]);
});
