import { Hono } from "hono";
import { html } from "hono/html";
import { json, openLedger, z } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { freshStorage } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { startIssuer } from "../support/issuer.js";
import { listen, startLedger } from "../support/ledger.js";
import { ADMIN } from "../support/people.js";
import { bearer, wire2025 } from "../support/wire.js";
import { AUDIENCE, signInAt, startProvider } from "./oidc.js";

const people = { ann: ["reports"], bob: ["finance"], olga: [ADMIN] };
const note = z.object({ note: z.string() });
const HANDLERS = {
  ask: {
    requiredScopes: ["reports"],
    messages: z.string(),
    handler: async (ctx) => json(await ctx.elicit("q", { message: "Why?", schema: note })),
  },
  pay: async (ctx, { message }) =>
    json(await ctx.elicit("ok", { message, schema: z.object({}), approvers: "finance" })),
};

/** Two replicas behind a proxy that takes turns between them, and takes its prefix off the path. */
async function start(options = {}) {
  const issuer = await startProvider({ people, ...options });
  const replicas = [];
  let turn = 0;
  const proxy = new Hono().all("/jobs/*", async ({ req }) => {
    const url = replicas[turn++ % 2].url + req.url.replace(/^.*?\/jobs/, "");
    const body = req.method === "POST" ? await req.arrayBuffer() : undefined;
    return fetch(url, { method: req.method, headers: req.raw.headers, body, redirect: "manual" });
  });
  // A page may still be polling when the replicas close.
  proxy.onError((_, c) => c.body(null, 502));
  const publicUrl = `${await listen(proxy)}/jobs`;
  const shared = { ...(await freshStorage()), ...issuer.settings, publicUrl, logLevel: "silent" };
  const ledger = await startHandlers(HANDLERS, shared);
  const second = { ...shared, tools: ledger.tools, worker: false };
  replicas.push(ledger, shared.databaseUrl ? await startLedger(second) : ledger);
  issuer.open(`${publicUrl}/tasks/signed-in`);
  const submit = async (tool, args, owner = "oauth:ann") =>
    ledger.reaches(await ledger.submit(tool, args, { owner }), "waiting for an answer");
  return { issuer, ledger, url: publicUrl, submit };
}

describeInChromium("signing in at the issuer", () => {
  test("leads from a chat's link to the task, as the token's owner, and signs out", async () => {
    const groups = "g".repeat(9000);
    const { issuer, ledger, url, submit } = await start({ claims: () => ({ groups }) });
    const id = await submit("ask");
    const task = `${url}/tasks/${id}`;
    const chat = await listen(new Hono().get("/", (c) => c.html(html`<a href="${task}">Open</a>`)));
    const page = await openPage();
    async function followLink() {
      await page.goto(chat.replace("127.0.0.1", "localhost"));
      await link(page, "Open").click();
    }
    await followLink();
    await signInAt(page, "ann");
    await page.waitForURL(task);
    expect(issuer.asked).toMatchObject([
      { resource: AUDIENCE, audience: AUDIENCE, scope: "openid offline_access reports" },
    ]);
    await followLink();
    await page.getByLabel("Message").fill("hi");
    await button(page, "Send").click();
    await shows(page, "Your message is sent");
    const { result } = await wire2025(ledger.url, bearer(issuer.tokens[0])).request("tasks/list");
    expect(result.tasks).toMatchObject([{ taskId: id }]);

    const [{ name, value }] = await page.context().cookies(task);
    const status = async () =>
      (await fetch(task, { headers: { cookie: `${name}=${value}` } })).status;
    expect(await status()).toBe(200);
    await button(page, "Sign out").click();
    await shows(page, "Sign in");
    expect(await status()).toBe(401);
    await page.goto(task);
    await signInAt(page, "bob");
    await shows(page, "Task not found");
    expect(page.problems).toEqual([]);
  });

  test("takes an approver to one task's approval, and an operator to the console", async () => {
    const { issuer, ledger, url, submit } = await start({ secret: "s3cret+/~" });
    const other = await submit("pay", { message: "Pay 9,999?" });
    const id = await submit("pay", { message: "Pay 11?" });
    const page = await openPage();
    await page.goto(`${url}/console?task=${id}&utm_source=chat`);
    await signInAt(page, "bob");
    await shows(page, "Pay 11?");
    await button(page, "Approve").click();
    expect((await ledger.wait(id)).result.structuredContent.by).toBe("oauth:bob");
    await ledger.cancel(other);
    await page.context().clearCookies({ name: "taskledger_key" });
    await page.reload();
    await signInAt(page);
    await shows(page, "may have been answered");
    await page.goto(`${url}/tasks`);
    await shows(page, "No tasks");

    await button(page, "Sign out").click();
    await page.goto(`${url}/console/workers`);
    await signInAt(page, "olga");
    await shows(page, "Workers", "h1");
    expect(issuer.logins).toBe(2);
    expect(page.problems).toEqual([]);
  });

  test("gets an approver the scope of an approval that comes after the sign-in", async () => {
    const { issuer, url, submit } = await start();
    const page = await openPage();
    await page.goto(`${url}/console`);
    await signInAt(page, "bob");
    await shows(page, "Nothing waits");
    const [{ name, value }] = await page.context().cookies(page.url());
    const id = await submit("pay", { message: "Pay 11?" });
    await shows(page, "did not ask for");
    await page.goto(`${url}/console?task=${id}`);
    await shows(page, "Pay 11?");
    const replaced = await fetch(`${url}/tasks`, { headers: { cookie: `${name}=${value}` } });
    expect(replaced.status).toBe(401);

    // Someone whom the issuer refuses the scope is not sent there again.
    await button(page, "Sign out").click();
    await signInAt(page, "ann");
    await shows(page, "Nothing waits");
    await page.goto(`${url}/console?task=${id}`);
    await shows(page, "may have been answered");
    expect(issuer.asked).toHaveLength(3);
    expect(page.problems).toEqual([]);
  });

  test("renews a token once for all replicas, and keeps a form through the sign-in's end", async () => {
    const { issuer, ledger, url, submit } = await start({ seconds: 3 });
    const id = await submit("ask");
    const task = `${url}/tasks/${id}`;
    const context = await (await openPage()).context().browser().newContext();
    onTestFinished(() => context.close());
    const page = await context.newPage();
    await page.goto(task);
    await signInAt(page, "ann");
    await page.getByLabel("note").fill("half a thought");
    const [{ name, value }] = await context.cookies(task);
    const status = async () =>
      (await fetch(task, { headers: { cookie: `${name}=${value}` } })).status;

    issuer.down = true;
    await expect.poll(status).toBe(503);
    issuer.down = false;
    // A second use of the refresh token would end the grant.
    expect(await Promise.all([1, 2, 3, 4, 5, 6].map(status))).toEqual(Array(6).fill(200));
    expect(issuer.renewals).toBeGreaterThan(0);

    await issuer.grants[0].destroy();
    // Before a refusal, a 401 may only be a token that expired on its way.
    await expect.poll(async () => issuer.refusals > 0 && (await status())).toBe(401);
    await page.locator("#ended").waitFor();
    await button(page, "Answer").click();
    await shows(page, "Not sent");
    const [tab] = await Promise.all([
      context.waitForEvent("page"),
      link(page, "Sign in again").click(),
    ]);
    await signInAt(tab);
    await shows(tab, "Your tasks");
    await tab.close();
    await page.locator("#ended").waitFor({ state: "hidden" });
    await button(page, "Answer").click();
    expect((await ledger.wait(id)).result.structuredContent.content.note).toBe("half a thought");
  });

  test("says what went wrong at the issuer, and asks for scopes by Entra's names", async () => {
    const prefix = "api://ledger/";
    let aud = "another API";
    const claims = (name) => ({ aud, sub: "pairwise", oid: name });
    const issuer = await startProvider({ people, prefix, claims });
    const entra = { oauthScopePrefix: prefix, oauthOwnerClaim: "oid", logLevel: "silent" };
    const ledger = await startHandlers(HANDLERS, { ...issuer.settings, ...entra });
    // Mounted, and with no public URL.
    const url = `${await listen(new Hono().route("/ops", ledger.app))}/ops`;
    issuer.open(`${url}/tasks/signed-in`);
    const task = `${url}/tasks/${await ledger.submit("ask", {}, { owner: "oauth:ann" })}`;
    const page = await openPage();
    await page.goto(task);
    issuer.down = true;
    await signInAt(page);
    await shows(page, "cannot be reached");
    issuer.down = false;
    await signInAt(page);
    await button(page, "Deny").click();
    await shows(page, "access_denied: <b>No</b>");
    await signInAt(page, "ann");
    await shows(page, "does not accept its access token");
    aud = AUDIENCE;
    await signInAt(page);
    await page.waitForURL(task);
    await page.getByLabel("Message").waitFor();
    expect(issuer.asked[0].scope).toContain(`${prefix}reports`);
    expect(issuer.asked[0]).not.toHaveProperty("resource");
  });

  test("ends only in the browser where it began, once, and only on a page of ours", async () => {
    const { issuer, url } = await start();
    const begun = await fetch(`${url}/tasks/sign-in/issuer?next=//other.example/x`, {
      redirect: "manual",
    });
    const page = await openPage();
    await page.goto(begun.headers.get("location"));
    await page.getByLabel("Name").fill("ann");
    await button(page, "Continue").click();
    await shows(page, "not begun in this browser");
    expect(issuer.tokens).toEqual([]);

    const cookie = begun.headers.get("set-cookie").split(";")[0];
    const finish = () => fetch(page.url(), { headers: { cookie }, redirect: "manual" });
    expect((await finish()).headers.get("location")).toBe("/jobs/tasks");
    expect((await finish()).status).toBe(403);
  });
});

test("scopes are advertised under the issuer's names, and an empty list is left out", async () => {
  const issuer = await startIssuer();
  const scopesOf = async ({ url }) =>
    (await (await fetch(`${url}/.well-known/oauth-protected-resource/mcp`)).json())
      .scopes_supported;
  const options = { ...issuer.settings, oauthScopePrefix: "api://x/", worker: false };
  expect(await scopesOf(await startLedger(options))).toBeUndefined();
  expect(await scopesOf(await startLedger({ ...options, oauthScopes: ["use"] }))).toEqual([
    "api://x/use",
  ]);
  const ledger = await startHandlers(HANDLERS, options);
  expect(await scopesOf(ledger)).toEqual(["api://x/reports"]);
  const { headers } = await fetch(`${ledger.url}/api/tasks`, {
    headers: bearer(await issuer.sign({ sub: "ann" })),
  });
  expect(headers.get("www-authenticate")).toContain(`scope="api://x/${ADMIN}"`);
});

test("a client id needs an issuer, and a secret needs a client id", async () => {
  await expect(openLedger({ oauthClientId: "pages" })).rejects.toThrow("needs oauthIssuer");
  await expect(openLedger({ oauthClientSecret: "s" })).rejects.toThrow("oauthClientId");
});
