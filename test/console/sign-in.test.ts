import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import { Hono } from "hono";
import { expect, onTestFinished, test } from "vitest";
import { button, describeInChromium, link, openPage, shows } from "../support/browser.js";
import { submitForm } from "../support/console.js";
import { tempFolder } from "../support/files.js";
import { startIssuer } from "../support/issuer.js";
import { listen, reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

const ADMIN = "taskledger:admin";
const SCOPES = { admin: [ADMIN], user: [] };
const verifyToken = (key) => SCOPES[key] && { owner: "olga", scopes: SCOPES[key] };

async function signIn(page, key) {
  await page.getByLabel("Key or token").fill(key);
  await button(page, "Sign in").click();
}

/** Ends TLS on loopback, and passes each request on to `target.url` with that server's own Host. */
async function startTlsProxy(target) {
  const cwd = tempFolder();
  const flags =
    "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -subj /CN=proxy -keyout key -out cert";
  execFileSync("openssl", flags.split(" "), { cwd, stdio: "pipe" });
  const [key, cert] = ["key", "cert"].map((name) => readFileSync(join(cwd, name)));
  const server = createServer({ key, cert }, (incoming, outgoing) => {
    const { host, ...headers } = incoming.headers;
    const passed = request(
      target.url + incoming.url,
      { method: incoming.method, headers },
      (answer) => answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(passed).on("error", () => outgoing.destroy());
  });
  onTestFinished(() => void server.close().closeAllConnections());
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `https://127.0.0.1:${server.address().port}`;
}

/** Signs in from a deep link, acts, and sees that no request has left `base`. */
async function operate(ledger, base, key) {
  const id = await reaches(ledger, await ledger.submit("hold"), { progress: 1 });
  const page = await openPage({ ignoreHTTPSErrors: true });
  const strays = [];
  page.on("request", (sent) => sent.url().startsWith(base) || strays.push(sent.url()));
  await page.goto(`${base}/tasks?tool=hold`);
  await signIn(page, key);
  await link(page, id.slice(-6)).click();
  await ledger.signal(id, "unrelated");
  await shows(page, "signalled");
  await button(page, "Cancel task").click();
  await shows(page, "You cancelled the task.");
  await shows(page, "olga", "#history");
  const hrefs = [];
  for (const name of ["Workers", "Queues", "Tasks"]) {
    hrefs.push(
      ...(await page.locator("a[href]").evaluateAll((links) => links.map(({ href }) => href))),
    );
    await link(page.locator("header"), name).click();
    await shows(page, name, "h1");
  }
  expect([...strays, ...hrefs.filter((href) => !href.startsWith(base)), ...page.problems]).toEqual(
    [],
  );
  return page;
}

describeInChromium("signing in to the console", () => {
  test("keeps a deep link through wrong keys, and signs out", async () => {
    const ledger = await startLedger({ tools: TOOLS, verifyToken });
    const page = await openPage();
    const wanted = `${ledger.url}/console/tasks?tool=hold&search=50%25+off`;
    await page.goto(wanted);
    await signIn(page, "wrong");
    await shows(page, "not valid");
    await signIn(page, "user");
    await shows(page, "scope");
    await signIn(page, " admin ");
    await page.waitForURL(wanted);
    expect(await page.evaluate(() => document.cookie)).toBe("");
    await button(page, "Sign out").click();
    await shows(page, "Sign in");
  });

  test("takes an OAuth token, also one that no cookie can hold, and refuses one that has expired", async () => {
    const issuer = await startIssuer();
    const ledger = await startLedger({ tools: TOOLS, ...issuer.settings });
    const token = (claims) => issuer.sign({ sub: "olga", scope: ADMIN, ...claims });
    const page = await operate(ledger, `${ledger.url}/console`, await token());
    await button(page, "Sign out").click();
    await signIn(page, await token({ exp: 1 }));
    await shows(page, "not valid");
    await signIn(page, await token({ groups: "g".repeat(4000) }));
    await shows(page, "Queues", "h1");
  });

  test("works behind a proxy that ends TLS, with a cookie that only travels over it", async () => {
    const target = {};
    const publicUrl = await startTlsProxy(target);
    const ledger = await startLedger({ tools: TOOLS, verifyToken, publicUrl });
    target.url = ledger.url;
    const page = await operate(ledger, `${publicUrl}/console`, "admin");
    expect(await page.context().cookies()).toMatchObject(
      Array(2).fill({ secure: true, httpOnly: true }),
    );
  });

  test("works when mounted under a prefix", async () => {
    const ledger = await startLedger({ tools: TOOLS, verifyToken });
    const origin = await listen(new Hono().route("/ops/jobs", ledger.app));
    const page = await operate(ledger, `${origin}/ops/jobs/console`, "admin");
    const paths = (await page.context().cookies()).map(({ path }) => path);
    expect(paths.sort()).toEqual(["/ops/jobs/console", "/ops/jobs/tasks"]);
  });
});

test("signing in leads only to a page of the console", async () => {
  const ledger = await startLedger({ tools: TOOLS, verifyToken, worker: false });
  for (const next of [
    "//other.example/x",
    "/console/..//other.example",
    "/api/tasks",
    "http://[",
  ]) {
    const { headers } = await submitForm(ledger, "/sign-in", { key: "admin", next });
    expect(headers.get("location")).toBe("/console");
  }
});
