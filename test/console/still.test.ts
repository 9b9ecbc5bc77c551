import { json, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { submitForm, visit } from "../support/console.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate, reaches } from "../support/ledger.js";
import { ADMIN, startWithPeople } from "../support/people.js";

const DESKTOP = { viewport: { width: 1280, height: 800 } };
const PHONE = { viewport: { width: 390, height: 760 }, hasTouch: true, colorScheme: "dark" };
const schema = z.object({ note: z.string().min(3) });
const pay = async (ctx, { message }) =>
  json(await ctx.elicit("ok", { message, schema: z.object({}), approvers: "finance" }));

/** Waits until the page has this text. It is made to refresh, as when its tab comes to the front. */
function comesToShow(page, text) {
  async function read() {
    await page.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
    return page.locator("body").innerText();
  }
  return expect.poll(read, { interval: 250 }).toMatch(text);
}

/** Returns a check that a press on anything in sight would still reach it, and do the same. */
async function pin(page) {
  const look = await page.evaluateHandle(() => {
    const all = "a[href], button, summary, select, textarea, input";
    const pinned = [...document.querySelectorAll(`:is(header, main) :is(${all})`)].filter(
      (each) => {
        const { top, bottom } = each.getBoundingClientRect();
        return (
          bottom > 0 && top < innerHeight && each.checkVisibility({ visibilityProperty: true })
        );
      },
    );
    return () =>
      pinned.map((each) => {
        const { top, left, right } = each.getBoundingClientRect();
        const fields = each.form?.querySelectorAll("[type=hidden]") ?? [];
        const does = [each.pathname, each.form?.action, ...[...fields].map(({ value }) => value)];
        return { top, left, right, does: `${each.nodeName} ${does}`, gone: !each.isConnected };
      });
  });
  const before = await look.evaluate((read) => read());
  return async () => {
    const after = await look.evaluate((read) => read());
    const moved = before.flatMap((was, index) => {
      const now = after[index];
      const shift = (edge) => Math.abs(was[edge] - now[edge]);
      const stays = shift("top") < 2 && Math.min(shift("left"), shift("right")) < 2;
      // A count that has fallen to 0 is no link.
      const isSpent = now.gone && /^A \/console\/tasks,/.test(was.does);
      return (stays && was.does === now.does) || isSpent ? [] : { was, now };
    });
    expect(moved, `${page.url()} at ${page.viewportSize().width}`).toEqual([]);
  };
}

async function tapTwice(page, target, between = () => page.waitForTimeout(350)) {
  await target.click({ trial: true });
  const { x, y, width, height } = await target.boundingBox();
  await page.touchscreen.tap(x + width / 2, y + height / 2);
  await between();
  await page.touchscreen.tap(x + width / 2, y + height / 2);
}

describeInChromium("a live page", () => {
  test("moves and replaces nothing that can be pressed, on any page, and still tells the news", async () => {
    const go = gate();
    async function work(ctx) {
      await ctx.progress({ progress: 1, total: 9, message: "Starting" });
      await ctx.step("wait", () => go);
      await ctx.progress({ progress: 5, total: 9, message: `Halfway ${"and on ".repeat(60)}` });
      await ctx.emit("a line\n".repeat(40));
      await hang();
    }
    const ledger = await startHandlers({
      work: { messages: z.string(), handler: work },
      doomed: (ctx) => ctx.step("wait", () => go).then(() => fail(new NonRetryableError("Broke"))),
      ask: (ctx) =>
        ctx.step("wait", () => go).then(() => ctx.elicit("why", { message: "Why so?", schema })),
      idle: hang,
      pay,
    });
    const asking = await ledger.submit("ask");
    const [working, doomed] = [await ledger.submit("work"), await ledger.submit("doomed")];
    const cheap = await ledger.submit("pay", { message: "Pay 11?" });
    await ledger.reaches(cheap, "waiting for an answer");
    await ledger.reaches(
      await ledger.submit("pay", { message: "Pay 99?" }),
      "waiting for an answer",
    );
    const yearly = (name) => ledger.schedule({ name, cron: "0 3 1 7 *", tool: "idle" });
    await yearly("monthly");
    await submitForm(ledger, "/tools/pause", { name: "idle" });

    const NEWS = {
      "/console": /Needs attention/,
      "/console/tasks": /Broke/,
      "/console/tasks?phase=running": /No longer in this list/,
      [`/console/tasks/${working}`]: /Halfway/,
      [`/console/tasks/${doomed}`]: /Broke/,
      [`/console/tasks/${asking}`]: /Why so\?.*Decline/s,
      "/console/schedules": /annual/,
      "/console/workers": /alive.*alive/s,
      "/console/approvals": /Pay 7\?/,
      "/tasks": /failed/,
      [`/tasks/${working}`]: /Halfway/,
    };
    const earlier = new Map();
    for (const path of Object.keys(NEWS))
      earlier.set(path, await (await fetch(ledger.url + path)).text());

    go.open();
    await ledger.answer(cheap, "ok", { action: "decline" });
    await submitForm(ledger, "/tools/unpause", { name: "idle" });
    await submitForm(ledger, "/tools/pause", { name: "work" });
    await submitForm(ledger, "/schedules/pause", { name: "monthly" });
    await yearly("annual");
    await ledger.startWorker();
    await ledger.reaches(
      await ledger.submit("pay", { message: "Pay 7?" }),
      "waiting for an answer",
    );
    await ledger.reaches(asking, "waiting for an answer");
    await reaches(ledger, working, { progress: 5 });
    await ledger.wait(doomed);

    /** Opens the page as it was before all that, and has it refresh from the server. */
    async function catchUp(page, path, scrolled = 0) {
      const url = ledger.url + path;
      const asItWas = (route) =>
        route.fulfill({ contentType: "text/html", body: earlier.get(path) });
      await page.route(url, asItWas, { times: 1 });
      await page.goto(url);
      await page.evaluate((top) => scrollTo(0, top), scrolled);
      const isStill = await pin(page);
      await comesToShow(page, NEWS[path]);
      await isStill();
    }
    for (const size of [DESKTOP, PHONE]) {
      const page = await openPage(size);
      // Without timers, the page refreshes only once its places are pinned.
      await page.addInitScript("window.setTimeout = () => 0");
      for (const path of Object.keys(NEWS)) await catchUp(page, path);
      await catchUp(page, `/console/tasks/${asking}`);
      expect(await page.locator("#summary [data-held]").count()).toBe(0);
      await catchUp(page, "/console", 300);
      await catchUp(page, "/console");
      expect(await button(page, "Unpause idle").isDisabled()).toBe(true);

      await catchUp(page, "/console/tasks");
      await button(page, "Show 1 new").click();
      const rows = await page.locator("tbody tr").evaluateAll((all) => all.map(({ id }) => id));
      expect(rows).toEqual((await ledger.list()).tasks.map(({ id }) => `task-${id}`));
      expect(await page.locator("#held").isVisible()).toBe(false);
      expect(page.problems).toEqual([]);
    }
  });

  test("gives a second tap to nothing else, also on the page that the first has loaded", async () => {
    const ledger = await startHandlers({ one: hang, two: hang, pay });
    const asked = [];
    for (const message of ["Pay 11?", "Pay 9,999?"])
      asked.push(
        await ledger.reaches(await ledger.submit("pay", { message }), "waiting for an answer"),
      );
    for (const name of ["one", "two"]) await submitForm(ledger, "/tools/pause", { name });

    const page = await visit(ledger, "/approvals", PHONE);
    await tapTwice(page, button(page, "Approve").first());
    await ledger.wait(asked[0]);

    await page.goto(`${ledger.url}/console`);
    // The new page's clock stands still, so that the second tap is early on a busy machine too.
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Animation.enable");
    await devtools.send("Animation.setPlaybackRate", { playbackRate: 0 });
    const sent = [];
    page.on("request", (request) => request.method() === "POST" && sent.push(request.postData()));
    await tapTwice(page, button(page, "Unpause one"), () => page.locator("#notice").waitFor());
    const { x, y } = await button(page, "Unpause two").boundingBox();
    await page.touchscreen.tap(x + 5, y + 5);
    await page.reload();
    expect(sent).toEqual(["name=one"]);
    expect((await ledger.row(asked[1])).phase).toBe("waiting for an answer");
  });

  test("says how a card was settled, and reopens it with what was typed when the answer is refused", async () => {
    const ask = (ctx) => ctx.elicit("why", { message: "Why?", schema });
    const ledger = await startHandlers({ ask });
    const id = await ledger.reaches(await ledger.submit("ask"), "waiting for an answer");
    const page = await openPage(PHONE);
    await page.goto(`${ledger.url}/tasks/${id}`);
    await page.getByLabel("note").fill("because");
    const card = await page.locator(".question").getAttribute("id");
    const settled = await page.locator(".question").getAttribute("data-settled-id");
    const html = await (await fetch(page.url())).text();
    const serve = (attributes) => {
      const own = `id="${card}" class="question" data-settled-id="${settled}"`;
      const body = html.replace(own, attributes.replace("ID", own));
      return page.route(page.url(), (route) => route.fulfill({ contentType: "text/html", body }));
    };
    const isStill = await pin(page);
    await serve(
      `id="other" data-settled="Never shown"></section><section id="${settled}" data-settled="By ann"`,
    );
    await comesToShow(page, "By ann");
    expect(await button(page, "Answer").isDisabled()).toBe(true);
    await serve('ID data-problem="Not a reason"');
    await comesToShow(page, "Not a reason");
    await isStill();
    expect(await page.locator("#other").count()).toBe(0);
    await button(page, "Answer").click();
    await ledger.wait(id);
    expect(page.problems).toEqual([]);
  });

  test("keeps what is typed in its own form, and sends a message once for each time it is typed", async () => {
    async function chat(ctx) {
      const ask = (name) => ctx.elicit(name, { message: `${name}?`, schema });
      await Promise.all([ask("first"), ask("second")]);
      await ctx.waitFor("never");
    }
    const ledger = await startHandlers({ chat });
    const id = await ledger.submit("chat");
    const page = await visit(ledger, `/tasks/${id}`, DESKTOP);
    await comesToShow(page, /first\?.*second\?/s);
    const note = (name) => page.locator(".question", { hasText: `${name}?` }).getByLabel("note");
    const box = page.locator("#message textarea");
    await note("second").fill("half done");
    await page.getByText("Send a message").click();
    await box.fill("two\nlines");

    // A refusal comes after the reader has typed on, and gone to another form.
    const refused = gate();
    await page.route("**/answer", (route) => refused.then(() => route.continue()), { times: 1 });
    await note("first").fill("no");
    await note("first").press("Enter");
    await shows(page, "Sending…");
    await note("first").fill("no more");
    await box.focus();
    refused.open();
    await shows(page, "Enter at least 3 characters.");
    expect(await note("first").inputValue()).toBe("no more");
    expect(await box.evaluate((each) => each === document.activeElement)).toBe(true);

    await button(page.locator(".question", { hasText: "first?" }), "Answer").click();
    await page.locator(".question.closed").waitFor();

    // The message arrives, and its reply is lost.
    await page.route("**/send", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await button(page, "Send").click();
    await shows(page, "No reply came");
    const signIn = { contentType: "text/html", body: "<h1>Sign in at the proxy</h1>" };
    await page.route("**/send", (route) => route.fulfill(signIn), { times: 1 });
    await Promise.all([page.waitForResponse("**/send"), button(page, "Send").click()]);
    await shows(page, "No reply came");
    await link(page, "Workers").click();
    await page.goBack();
    await expect.poll(() => box.inputValue()).toBe("two\nlines");
    expect(await note("second").inputValue()).toBe("half done");
    const sent = async () => (await ledger.events(id)).filter((event) => event === "message_sent");
    for (const count of [1, 2]) {
      await box.fill("two\nlines");
      await button(page, "Send").click();
      await expect.poll(() => box.inputValue()).toBe("");
      expect(await sent()).toHaveLength(count);
    }

    await box.fill("too late");
    await ledger.cancel(id);
    await page.locator("#send.closed").waitFor();
    await page.locator("#held").dispatchEvent("click");
    expect([await box.inputValue(), await note("second").inputValue()]).toEqual([
      "too late",
      "half done",
    ]);
    expect(page.problems).toEqual([]);
  });

  test("explains a refused press on the page where it was made, with and without its script", async () => {
    const ledger = await startHandlers({ idle: hang });
    for (const javaScriptEnabled of [true, false]) {
      const name = `gone-${javaScriptEnabled}`;
      await ledger.schedule({ name, cron: "0 3 1 7 *", tool: "idle" });
      const page = await openPage({ javaScriptEnabled });
      await page.route("**/schedules?*", (route) =>
        route.request().headers()["x-refresh"] ? route.abort() : route.continue(),
      );
      const url = `${ledger.url}/console/schedules?limit=5`;
      await page.goto(url);
      await ledger.unschedule(name);
      await button(page, `Pause ${name}`).click();
      await shows(page, name, "#notice.problem");
      expect(page.url()).toBe(url);
    }
  });
});

test("a page that has not changed is not sent again, and a link with more parameters opens", async () => {
  const ledger = await startHandlers({ pay: { messages: z.string(), handler: pay } });
  const id = await ledger.submit("pay", { message: "Pay?" });
  await ledger.reaches(id, "waiting for an answer");
  const refresh = (path, tag = "") =>
    fetch(ledger.url + path, { headers: { "x-refresh": "1", "if-none-match": tag } });
  const tags = new Map();
  for (const path of ["/console/approvals", `/tasks/${id}`]) {
    tags.set(path, (await refresh(path)).headers.get("etag"));
    expect((await refresh(path, tags.get(path))).status).toBe(304);
  }
  await ledger.cancel(id);
  for (const [path, tag] of tags) expect((await refresh(path, tag)).status).toBe(200);

  const paths = ["", "/workers", "/approvals", `/tasks/${id}`].map((path) => `/console${path}`);
  for (const path of [...paths, "/tasks", `/tasks/${id}`])
    expect((await fetch(`${ledger.url}${path}?utm_source=mail&x=1`)).status, path).toBe(200);
});

test("an undo says what it is, and offers no Cancel", async () => {
  async function order(ctx) {
    await ctx.step("charge", () => 1, { undo: () => ctx.waitFor("refunded") });
    fail(new NonRetryableError("Broke"));
  }
  const ledger = await startHandlers({ order });
  const { id } = await ledger.run("order");
  const { undoId } = await ledger.row(id);
  for (const area of ["/console/tasks", "/tasks"]) {
    const html = await (await fetch(`${ledger.url}${area}/${undoId}`)).text();
    expect(html).toContain("<h1>Undo of order</h1>");
    expect(html).not.toMatch(/<button type="submit">Cancel task/);
  }
  expect(await (await fetch(`${ledger.url}/tasks`)).text()).toContain("undo of order");
});

test("every link that a person is offered lets them in", async () => {
  const people = await startWithPeople({ pay });
  const open = await startHandlers({ pay }, { auth: "none", publicUrl: "http://tasks.example" });
  const ask = async (ledger, options) =>
    ledger.reaches(await ledger.submit("pay", { message: "?" }, options), "waiting for an answer");
  const [anns, anyones] = [await ask(people, { owner: "ann" }), await ask(open)];
  for (const [ledger, key, path] of [
    [people, "ann", `/tasks/${anns}`],
    [people, "ann", "/console"],
    [people, "bob,finance", `/console/approvals?task=${anns}`],
    [people, "bob,finance", "/console/workers"],
    [people, `olga,${ADMIN}`, `/console/tasks/${anns}`],
    [open, "", `/tasks/${anyones}`],
    [open, "", "/tasks"],
    [open, "", "/console"],
  ]) {
    const headers = { cookie: `taskledger_key=${encodeURIComponent(key)}` };
    const html = await (await fetch(ledger.url + path, { headers })).text();
    for (const [, href] of html.split("<footer")[0].matchAll(/<a [^>]*href="(\/[^"]*)"/g)) {
      const { status } = await fetch(ledger.url + href.replaceAll("&amp;", "&"), { headers });
      expect(status, `${href} on ${path} for ${key}`).toBe(200);
    }
  }
});
