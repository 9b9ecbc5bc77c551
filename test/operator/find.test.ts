import { defineTask, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

async function post(ledger, action, body) {
  const response = await fetch(`${ledger.url}/api/tasks/${action}`, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  const { count, error } = await response.json();
  return count ?? `${response.status} ${error.message}`;
}

const ids = async (ledger, filter) => (await ledger.list(filter)).tasks.map(({ id }) => id);

const family = defineTask({
  name: "family",
  input: { of: z.string() },
  retry: { maxAttempts: 1 },
  handler: async ({ of }, ctx) => void (await ctx.map("parts", of, [{}, {}])),
});

describe.each(BACKENDS)("on %s", (backend) => {
  test("tasks are found by id, plain text, phase and parent, and changed in bulk", async () => {
    const ledger = await startLedger({ backend, tools: [...TOOLS, family] });
    const texts = [
      "100%",
      "a_b",
      "aXb",
      'say "hi"',
      "C:\\temp",
      "one\ntwo",
      "nul\0here",
      "half\ud83d",
      "Île",
    ];
    const made = [];
    for (const text of texts) made.push(await ledger.submit("unserved", { text }));
    for (const [index, search] of texts.entries())
      expect(await ids(ledger, { search }), search).toEqual([made[index]]);
    for (const [search, index] of [
      ["%", 0],
      ["_", 1],
      [" AXB ", 2],
      ["\\t", 4],
      [made[3].toUpperCase(), 3],
      [made[5].slice(-8), 5],
    ])
      expect(await ids(ledger, { search }), search).toEqual([made[index]]);
    const order = "0a0a0a0a-0000-4000-8000-000000000001";
    const ordering = await ledger.submit("unserved", { order });
    expect(await ids(ledger, { search: order })).toEqual([ordering]);
    await expect(ledger.list({ parent: "12" })).rejects.toThrow(
      /parent: expected a task's whole id/,
    );
    await expect(ledger.list({ phase: "busy" })).rejects.toThrow(/phase.*backing off/);

    const parent = await ledger.submit("family", { of: "hold" });
    await expect.poll(() => ids(ledger, { parent, phase: "waiting for a signal" })).toHaveLength(2);
    await reaches(ledger, parent, { phase: "waiting for children" });
    expect(await ids(ledger, { phase: "waiting for children" })).toEqual([parent]);
    const { tree } = await (await fetch(`${ledger.url}/api/tasks/${parent}`)).json();
    expect(tree).toMatchObject([
      { level: 0, id: parent, counts: { working: 2 } },
      { level: 1, tool: "hold", step: "parts", index: 0 },
      { level: 1, tool: "hold", step: "parts", index: 1 },
    ]);

    // The children go with their parent, and nothing runs the ten unserved tasks.
    const filter = { owner: "local" };
    expect(await post(ledger, "cancel", { filter, dryRun: true })).toBe(11);
    expect(await ids(ledger, { status: "cancelled" })).toEqual([]);
    expect(await post(ledger, "cancel", { filter })).toBe(11);
    expect(await ids(ledger, { status: "cancelled" })).toHaveLength(13);
    const cancelled = { status: "cancelled" };
    expect(await post(ledger, "retry", { filter: cancelled, resume: true })).toBe(1);
    await expect.poll(() => ids(ledger, { phase: "waiting for a signal" })).toHaveLength(2);
    expect(await post(ledger, "retry", { filter: cancelled })).toBe(0);

    for (const path of [
      "",
      "/tasks?search=a",
      `/tasks/${parent}`,
      "/workers",
      "/schedules",
      "/bulk/retry?tool=hold",
    ])
      expect((await fetch(`${ledger.url}/console${path}`)).status, path).toBe(200);
    for (const empty of [{}, { filter: {} }, { filter: { search: " " } }, { filter: { limit: 5 } }])
      expect(await post(ledger, "cancel", empty)).toMatch(/^400 .*filter/);
  });
});

describeOnPostgres("among many tasks", () => {
  async function setUp() {
    const { url, sql } = await freshDatabase();
    return {
      sql,
      ledger: await startLedger({ databaseUrl: url, tools: TOOLS, worker: false, seal: false }),
    };
  }

  test("bulk retries and resumes that run at once retry each task once, in the operator's name", async () => {
    const { ledger, sql } = await setUp();
    await sql`select taskledger.submit('echo') from generate_series(1, 250)`;
    expect(await post(ledger, "cancel", { filter: { phase: "queued" } })).toBe(250);
    const filter = { status: "cancelled" };
    const counts = await Promise.all(
      [false, true, false].map((resume) => post(ledger, "retry", { filter, resume })),
    );
    expect(counts.reduce((sum, count) => sum + count)).toBe(250);
    expect(
      await sql`select count(retry_of)::int, count(distinct retry_of)::int from taskledger.tasks`.values(),
    ).toEqual([[250, 250]]);
    expect(
      await sql`
        select event, count(*)::int from taskledger.task_events
        where actor = 'operator:local' group by 1 order by 1`.values(),
    ).toEqual([
      ["cancelled", 250],
      ["created", 250],
    ]);
  });

  test("a search says why each task matched, and changes none for part of its id", async () => {
    const { ledger, sql } = await setUp();
    const id = "019b76da-a800-7abc-8def-00000a210467";
    await sql`insert into taskledger.tasks (id, tool) values (${id}, 'echo')`;
    const note = `${"x".repeat(99)} Order 210467 ${"y".repeat(99)}`;
    const order = await ledger.submit("unserved", { a: null, lines: [{ n: 1 }, { note }] });
    const matches = async (search) =>
      (await ledger.list({ search })).tasks.map((task) => [task.id, task.matched.in]);

    expect(await matches("10467")).toEqual([[order, "arguments.lines[1].note"]]);
    expect((await ledger.list({ search: "ORDER 21" })).tasks[0].matched.excerpt).toMatch(
      /^…x{29} Order 210467 y{25}…$/,
    );
    expect(await matches("lines")).toEqual([[order, "arguments.lines"]]);
    expect(await matches("210467")).toContainEqual([id, "id"]);
    for (const search of [
      "019B76DA",
      "019b76da-a8",
      "a210467",
      ` https://example.com/ops/console/tasks/${id}?utm_source=chat#steps `,
      `<${ledger.url}/tasks/${id.toUpperCase()}>`,
      `${ledger.url}/api/tasks/${id.slice(0, 9)} ${id.slice(9)}/`,
    ])
      expect(await matches(search), search).toEqual([[id, "id"]]);

    expect(await post(ledger, "cancel", { filter: { search: "019b76da" } })).toBe(0);
    expect(await post(ledger, "cancel", { filter: { search: "210467" } })).toBe(1);
    expect(await ids(ledger, { status: "cancelled" })).toEqual([order]);
    expect(await post(ledger, "cancel", { filter: { search: `/tasks/${id}` } })).toBe(1);

    const status = async (path) => (await fetch(ledger.url + path)).status;
    for (const path of ["tasks", "bulk/cancel", "schedules"]) {
      expect(await status(`/console/${path}?tool=echo&utm_source=x&fbclid=y`), path).toBe(200);
    }
    // It may be a mistyped filter, so the page names it, and nothing is changed by the rest.
    for (const path of ["tasks", "schedules"]) {
      const page = await (await fetch(`${ledger.url}/console/${path}?owner=local&tol=x`)).text();
      expect(page).toContain("ignored: <code>tol</code>");
      expect(page).not.toContain("/bulk/");
    }
    expect(await status("/console/bulk/cancel?tool=echo&ownr=ann")).toBe(400);
    for (const [pasted, leadsTo] of [
      [`${id.toUpperCase()}).`, `/tasks/${id}`],
      [id.slice(0, 20), `/tasks?search=${id.slice(0, 20)}`],
    ]) {
      const { url } = await fetch(`${ledger.url}/console/tasks/${pasted}`);
      expect(url).toBe(`${ledger.url}/console${leadsTo}`);
    }
    expect(await status("/api/tasks?utm_source=x")).toBe(400);
  });

  test("a search that runs out of time says how far it looked, and goes on from there", async () => {
    const { ledger, sql } = await setUp();
    const oldest = await ledger.submit("echo", { say: "nél" });
    await sql`analyze taskledger.tasks`;
    // Slow to read: twice as many each time, until half a second is too little on this machine.
    let page = {};
    for (let rows = 500; !page.searchedTo; rows *= 2) {
      await sql`
        insert into taskledger.tasks (tool, arguments)
        select 'echo', ${JSON.stringify({ say: "\0hay".repeat(200) })}::text::json from generate_series(1, ${rows}::int)`;
      page = await ledger.list({ search: "nél" });
    }
    const shown = await (await fetch(`${ledger.url}/console/tasks?search=nél&limit=1`)).text();
    expect(shown).toMatch(new RegExp(`Searched back to.*Search older tasks|${oldest}`, "s"));
    const found = [...page.tasks];
    while (page.nextCursor) {
      page = await ledger.list({ search: "nél", cursor: page.nextCursor });
      found.push(...page.tasks);
    }
    expect(found).toMatchObject([{ id: oldest }]);
    expect(await post(ledger, "cancel", { filter: { search: "nél" } })).toBe(1);
  });
});
