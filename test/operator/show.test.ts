// One task in the API, the library and `taskledger show`.
import { NonRetryableError } from "taskledger";
import { expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { cli, spawnCli } from "../support/processes.js";

const BIG = "9007199254740993";
const show = (ledger, ...args) => cli(["show", ...args], { env: { TASKLEDGER_URL: ledger.url } });

async function long(ctx) {
  await Promise.all(Array.from({ length: 70 }, (_, n) => ctx.step(`part ${n}`, () => n)));
  for (const name of ["a", "b", "c"]) ctx.log.info(await ctx.attach(name, "x").then(() => name));
  if (ctx.attempt < 3) fail("Again");
}

test.each(BACKENDS)("lists are whole unless a limit is given, and page, on %s", async (backend) => {
  const ledger = await startHandlers({ long }, { backend, logLevel: "silent" });
  const { id } = await ledger.run("long");
  const get = (path) => fetch(`${ledger.url}/api/tasks/${path}`);
  const whole = await (await get(id)).json();
  const latest = await (await get(`${id}?limit=2`)).json();
  expect(whole.totals).toMatchObject({ steps: 73, attempts: 3, files: 3 });
  expect(latest.totals).toEqual(whole.totals);
  for (const [list, total] of Object.entries(whole.totals)) {
    expect(whole[list]).toHaveLength(total);
    expect(latest[list]).toEqual(whole[list].slice(-2));
    const rows = [];
    let cursor: string | undefined;
    do {
      const page = await ledger.page(id, list, { limit: Math.ceil(total / 3), cursor });
      expect(page.total).toBe(total);
      rows.push(...page[list]);
      cursor = page.nextCursor;
    } while (cursor);
    expect(JSON.parse(JSON.stringify(rows))).toEqual(whole[list]);
  }

  const { nextCursor } = await (await get(`${id}/steps?limit=1`)).json();
  for (const bad of [
    `/history?cursor=${nextCursor}`,
    "/steps?cursor=x",
    "?limit=0",
    "/logs?page=2",
  ])
    expect((await get(id + bad)).status, bad).toBe(400);
  expect((await get("unknown/steps")).status).toBe(404);
  expect(await (await fetch(`${ledger.url}/console/tasks/${id}`)).text()).toContain("24–73 of 73");
});

test("show says what it leaves out, pages, and follows without a gap", async () => {
  const ledger = await startHandlers(
    { long: (ctx) => ctx.waitFor("go").then(() => long(ctx)) },
    { logLevel: "silent" },
  );
  const id = await ledger.submit("long");
  const follower = spawnCli(["show", id, "--follow"], { env: { TASKLEDGER_URL: ledger.url } });
  await expect.poll(() => follower.stdout).toContain("created");
  await ledger.signal(id, "go");
  await follower.exited;
  expect(follower.stdout.match(/step_saved/g)).toHaveLength(73);

  const [short, json, page] = await Promise.all([
    show(ledger, id),
    show(ledger, id, "--json"),
    show(ledger, id, "--list", "steps", "--limit", "72"),
  ]);
  expect(short.stdout).toMatch(/Left out: \d+ earlier events. See --list history/);
  expect(JSON.parse(json.stdout).steps).toHaveLength(74);
  const cursor = page.stderr.trim().split(" ").at(-1);
  const rest = await show(ledger, id, "--list", "steps", "--cursor", cursor);
  expect(rest.stdout).toMatch(/^.*file:b.*\n.*file:c.*\n$/);
});

test("show names where a task failed, and the failures below it", async () => {
  const ledger = await startHandlers({
    async top(ctx) {
      await ctx.call("first", "middle", {});
      await ctx.step("ship", () => fail(new NonRetryableError("No courier")));
    },
    middle: async (ctx) => void (await ctx.map("parts", "leaf", [{}], { settled: true })),
    leaf: () => ({ content: [], isError: true }),
  });
  const { id } = await ledger.run("top");
  const { stdout } = await show(ledger, id);
  expect(stdout).toMatch(/Failed in +the step "ship"/);
  expect(stdout).toContain(`1 error result. See taskledger ls --root ${id} --status completed`);
  expect(stdout).toMatch(/leaf .* error result/);
});

test("an error result is never called completed, and show takes a link or part of an id", async () => {
  const ledger = await startHandlers({
    errs: () => ({ content: [], isError: true }),
    top: (ctx) => ctx.call("part", "errs", {}),
  });
  const top = await ledger.run("top");
  const [{ id }] = (await ledger.list({ parent: `${ledger.url}/console/tasks/${top.id}` })).tasks;
  await ledger.wait(await ledger.retry(id));
  const link = `${ledger.url}/console/tasks/${id}?utm_source=chat`;
  const run = (...args) => cli(args, { env: { TASKLEDGER_URL: ledger.url } });
  const [byPart, steps, ...outputs] = await Promise.all([
    run("retry", id.slice(-8)),
    show(ledger, top.id, "--list", "steps"),
    show(ledger, link),
    show(ledger, id.slice(0, 23), "--list", "attempts"),
    run("cancel", link),
  ]);
  expect(byPart.stderr).toContain("only part of an id");
  expect(steps.stdout).toContain("a child failed");
  const pageOf = async (task) => (await fetch(`${ledger.url}/console/tasks/${task}`)).text();
  expect(await pageOf(top.id)).toContain("a child failed");
  for (const text of [...outputs.map(({ stdout, stderr }) => stdout + stderr), await pageOf(id)]) {
    expect(text).toContain("error result");
    expect(text).not.toContain("completed");
  }
});

describeOnPostgres("in SQL too", () => {
  test("a running task names its slow steps, for as long as it is in them", async () => {
    const { url, sql } = await freshDatabase();
    const [uploaded, failed] = [gate(), gate()];
    const ledger = await startHandlers(
      {
        job: (ctx) =>
          Promise.all([
            ctx.step("publish", () => ctx.step("upload", () => uploaded).then(hang)),
            ctx.step("mail", () => failed.then(() => fail("No")), { retry: { backoffMs: 1e6 } }),
          ]),
      },
      { databaseUrl: url },
    );
    const id = await ledger.submit("job");
    const names = async () =>
      (await sql`select name from taskledger.running_steps order by name`).map(({ name }) => name);
    await expect.poll(names).toEqual(["mail", "publish", "upload"]);
    const { runningSteps, createdAt } = await ledger.show(id);
    expect(runningSteps[0].since >= createdAt).toBe(true);
    expect((await show(ledger, id)).stdout).toMatch(/In step +upload, since 20/);

    uploaded.open();
    failed.open();
    await expect.poll(async () => (await ledger.show(id)).steps.length).toBe(2);
    expect(await names()).toEqual(["publish"]);
    await ledger.cancel(id);
    expect(await names()).toEqual([]);
  });

  test("stored numbers are given exactly", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startHandlers({ job: hang }, { databaseUrl: url, worker: false });
    const json = `{"id":${BIG},"price":1.10,"__proto__":[-0,1E400],"text":"a: ${BIG}\\""}`;
    const [{ id }] = await sql`select taskledger.submit('job', ${json}::text) as id`;
    await sql`select taskledger.signal(${id}, 'paid', ${json}::text)`;
    const api = `${ledger.url}/api/tasks/${id}`;
    expect(await (await fetch(`${api}/steps`)).text()).toContain(`"value":${json}`);
    const error = `{"code":1,"message":"No","data":${json}}`;
    await sql`update taskledger.tasks set status = 'failed', error = ${error}::text::json`;
    const sent = await (await fetch(api)).text();
    for (const field of ["arguments", "value", "data"])
      expect(sent).toContain(`"${field}":${json}`);

    const [text, printed] = await Promise.all([show(ledger, id), show(ledger, id, "--json")]);
    expect(text.stdout).toContain(json);
    expect(printed.stdout.split(`"id": ${BIG},`)).toHaveLength(4);
    expect((await ledger.show(id)).arguments).toMatchObject({ id: BIG, price: 1.1 });
  });
});
