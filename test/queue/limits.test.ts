import { setTimeout as delay } from "node:timers/promises";
import { defineTask, openLedger, text, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, hang, startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";

const many = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));

/** Counts what runs under each key. Nothing ends until `full` keys have each had `cap` at once. */
function counter(cap, full) {
  const [running, most, reached] = [{}, {}, gate()];
  async function run(key) {
    running[key] = (running[key] ?? 0) + 1;
    most[key] = Math.max(most[key] ?? 0, running[key]);
    if (Object.values(most).filter((count) => count >= cap).length === full) reached.open();
    await reached;
    await delay(3);
    running[key]--;
  }
  return { most, run };
}

describeOnPostgres("limits", () => {
  async function workers(count, handlers, database) {
    const { url, sql } = database ?? (await freshDatabase());
    const [ledger] = await many(count, () => startHandlers(handlers, { databaseUrl: url }));
    const unfinished = () => sql`select from taskledger.tasks where finished_at is null`;
    return { ledger, sql, drained: () => expect.poll(unfinished).toHaveLength(0) };
  }

  test("by argument, they hold for tasks from SQL before any worker, and for children", async () => {
    const database = await freshDatabase();
    await database.sql`select taskledger.submit('ocr', json_build_object('of', json_build_object('id', n % 3)))
      from generate_series(1, 60) n`;
    await database.sql`select taskledger.submit('ocr') from generate_series(1, 10)`;
    await database.sql`select taskledger.submit('parent')`;
    const { most, run } = counter(2, 4);
    const { drained } = await workers(
      3,
      {
        ocr: {
          limits: [{ concurrency: 2, by: "arguments.of.id" }],
          handler: (_, { of }) => run(of?.id),
        },
        parent: (ctx) => ctx.map("all", "ocr", Array(20).fill({ of: { id: 1 } })).then(() => {}),
      },
      database,
    );
    await drained();
    expect(most).toEqual({ 0: 2, 1: 2, 2: 2, undefined: 2 });
  });

  test("a path that is left out has the schema's default, also one that has changed since", async () => {
    const database = await freshDatabase();
    const { most, run } = counter(2, 2);
    const ocr = (region) => ({
      input: { at: z.object({ region: z.string().default(region) }).prefault({}) },
      limits: [{ concurrency: 2, by: "arguments.at.region" }],
      handler: (_, { at }) => run(at.region),
    });
    const submitAll = () => database.sql`select taskledger.submit('ocr', given)
      from unnest(array['{}', '{"at": {}}', '{"at": {"region": null}}',
        '{"at": {"region": "eu"}}', '{"at": {"region": "us"}}']) given, generate_series(1, 4)`;
    await startHandlers({ ocr: ocr("us") }, { databaseUrl: database.url, worker: false });
    await submitAll();
    const { drained } = await workers(2, { ocr: ocr("eu") }, database);
    await submitAll();
    await drained();
    expect(most).toEqual({ eu: 2, us: 2 });
  });

  test("tools that name a group share its limit, for each owner", async () => {
    const { most, run } = counter(3, 2);
    const tool = {
      limits: [{ concurrency: 3, by: "owner", group: "llm" }],
      handler: (ctx) => run(ctx.auth.owner),
    };
    const { ledger, drained } = await workers(3, { draft: tool, review: tool });
    await many(80, (n) =>
      ledger.submit(n % 2 ? "draft" : "review", {}, { owner: n % 3 ? "a" : "b" }),
    );
    await drained();
    expect(most).toEqual({ a: 3, b: 3 });
  });

  test("a rate spaces starts evenly across workers, after its burst", async () => {
    const { ledger, sql, drained } = await workers(3, {
      even: { limits: [{ rate: 20 }], handler() {} },
      bursty: {
        limits: [{ rate: 1, perMs: 3_600_000, burst: 3, by: "arguments.key" }],
        handler() {},
      },
    });
    await many(20, () => ledger.submit("even"));
    await drained();
    const starts =
      await sql`select at from taskledger.task_events where event = 'started' order by at`;
    // An event is stamped a moment after its start is counted, so the span is what can be checked.
    expect(starts.at(-1).at - starts[1].at).toBeGreaterThanOrEqual(17 * 50);

    await many(10, (n) => ledger.submit("bursty", { key: n % 2 ? "odd" : "even" }));
    const notes = () =>
      sql`select note, count(*)::int from taskledger.task_overview where tool = 'bursty' group by 1 order by 1`;
    await expect.poll(notes).toEqual([
      { note: 'waits for the rate limit of 1 per 3600000 ms for arguments.key "even"', count: 2 },
      { note: 'waits for the rate limit of 1 per 3600000 ms for arguments.key "odd"', count: 2 },
      { note: null, count: 6 },
    ]);
  });

  test("tasks that wait for a rate start in their order, at its turns and when it is lifted", async () => {
    const database = await freshDatabase();
    const started = { a: [], b: [] };
    const handler = (_, { key, n }) => void started[key].push(n);
    const per = (perMs) => ({ limits: [{ rate: 1, perMs, by: "arguments.key" }], handler });
    const { ledger, sql, drained } = await workers(
      2,
      { soon: per(2500), late: per(3_600_000) },
      database,
    );
    const aside = () =>
      sql`select from taskledger.tasks where held_for is not null and finished_at is null`;
    await ledger.run("soon", { key: "a", n: 0 });
    await ledger.submit("soon", { key: "a", n: 2 });
    await ledger.submit("soon", { key: "a", n: 1 }, { priority: 1 });
    await drained();
    expect(started.a).toEqual([0, 1, 2]);

    for (const n of [0, 1, 2]) await ledger.submit("late", { key: "b", n });
    await expect.poll(aside).toHaveLength(2);
    await workers(1, { late: per(1) }, database);
    await drained();
    expect(started.b).toEqual([0, 1, 2]);
    expect(await sql`select distinct event from taskledger.task_events order by 1`).toEqual(
      ["completed", "created", "started"].map((event) => ({ event })),
    );
  });

  test("owners take turns under one rate, however deep the queue of one of them is", async () => {
    const started = [];
    const { ledger, sql } = await workers(1, {
      call: {
        limits: [{ rate: 1, perMs: 1300, by: "arguments.key" }],
        handler: (ctx) => void started.push(ctx.auth.owner),
      },
    });
    await sql`select taskledger.submit('call', owner => 'deep') from generate_series(1, 30)`;
    await expect.poll(() => started).toContain("deep");
    for (let n = 0; n < 4; n++) await ledger.wait(await ledger.submit("call"));
    expect(started.join(" ")).toContain("local deep local deep local deep local");
  });

  test.for([
    [1, 2],
    [2, 1],
  ])("a claim does not deadlock with a change of its rate (keys %i, %i)", async (keys) => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const deploy = (rate) =>
      startHandlers(
        { call: { limits: [{ rate, perMs: 3_600_000, by: "arguments.key" }], handler() {} } },
        { databaseUrl, worker: false },
      );
    async function submitAndClaim(db, key) {
      await db`select taskledger.submit('call', json_build_object('key', ${key}::int))`;
      await db`select taskledger._claim_tasks('w', 1, 60000, 10, '{call}', '{}', '', null, 0, null)`;
    }
    await deploy(1);
    for (const key of [1, 2, 1, 2]) await submitAndClaim(sql, key);
    await sql`update taskledger.rate_buckets set next_at = now()`;

    // Two claims in one transaction stand for one that is between two of its keys.
    let deployed: unknown;
    await sql.begin(async (tx) => {
      await tx`set local lock_timeout = '200ms'`;
      await submitAndClaim(tx, keys[0]);
      deployed = deploy(2);
      const blocked = () => sql`select from pg_stat_activity
        where datname = current_database() and wait_event_type = 'Lock'`;
      await expect.poll(blocked).toHaveLength(1);
      await submitAndClaim(tx, keys[1]);
    });
    await deployed;
  });

  test.for(["owner", "tool"])(
    "a task given another %s stops waiting for its old rate",
    async (column) => {
      const tool = { limits: [{ rate: 1, perMs: 3_600_000, by: "owner" }], handler() {} };
      const { ledger, sql, drained } = await workers(1, { call: tool, other: tool });
      await ledger.run("call");
      const id = await ledger.submit("call");
      await expect
        .poll(() => sql`select from taskledger.tasks where held_for is not null`)
        .toHaveLength(1);
      await sql`update taskledger.tasks set ${sql(column)} = 'other' where id = ${id}`;
      await drained();
      const edits = await sql`select message from taskledger.task_events where event = 'edited'`;
      expect(edits).toEqual([{ message: column }]);
    },
  );

  test("deleting a rate's bucket lets its tasks start", async () => {
    const call = { limits: [{ rate: 1, perMs: 3_600_000, by: "owner" }], handler: () => "Done" };
    const { ledger, sql } = await workers(1, { call });
    await ledger.run("call");
    const id = await ledger.submit("call");
    await expect
      .poll(() => sql`select from taskledger.tasks where held_for is not null`)
      .toHaveLength(1);
    await sql`delete from taskledger.rate_buckets`;
    expect((await ledger.wait(id)).status).toBe("completed");
  });

  test("a place comes back on every path, and a changed limit applies to what is queued", async () => {
    const database = await freshDatabase();
    const started = [];
    const handler = (ctx, { parks }) =>
      started.push(ctx.taskId) && (parks ? ctx.waitFor("x") : hang());
    const job = { limits: [{ concurrency: 1, by: "arguments.customer" }], handler };
    const { ledger, sql } = await workers(1, { job }, database);
    const submit = (more) => ledger.submit("job", { customer: "acme", ...more });
    const ends = [
      (id) => ledger.cancel(id),
      (id) => sql`update taskledger.tasks set deadline_at = now() where id = ${id}`,
      (id) => sql`delete from taskledger.tasks where id = ${id}`,
    ];
    await submit({ parks: true });
    let id = await submit();
    for (const end of ends) {
      await expect.poll(() => started.at(-1)).toBe(id);
      const next = await submit();
      expect((await ledger.row(next)).note).toBe(
        'waits for the concurrency limit of 1 for arguments.customer "acme"',
      );
      await end(id);
      id = next;
    }

    await many(5, submit);
    await workers(
      1,
      { job: { ...job, limits: [{ concurrency: 3, by: "arguments.other" }] } },
      database,
    );
    const running = () => sql`select from taskledger.tasks where worker is not null`;
    await expect.poll(running).toHaveLength(3);
    await workers(1, { job: { handler } }, database);
    await expect.poll(running).toHaveLength(6);
  });

  test("onFailure starts once for every way of failing, and not for its own", async () => {
    const alerts = [];
    const failing = (handler, more) => ({
      retry: { maxAttempts: 2, backoffMs: 1 },
      onFailure: "alert",
      handler,
      ...more,
    });
    const { ledger, sql, drained } = await workers(1, {
      alert: failing((ctx, args) => fail(`Down too, ${ctx.attempt > 1 || alerts.push(args)}`)),
      throws: failing(() => fail("Thrown")),
      errs: failing(() => ({ ...text("No such city"), isError: true })),
      late: failing(hang, { deadlineMs: 1 }),
      waits: failing((ctx) => ctx.waitFor("never")),
      fine: failing(() => "fine"),
    });
    const args = { odd: "\0\ud83d" };
    const ids = await many(7, (n) =>
      ledger.submit(["throws", "errs", "late", "waits", "waits", "waits", "fine"][n], args, {
        owner: "ann",
      }),
    );
    await ledger.fail(ids[3], "By an operator");
    await ledger.reaches(ids[4], "waiting for a signal");
    await sql`update taskledger.tasks set worker = 'gone', lease_until = now(), waiting_for = null,
      failures = 1 where id = ${ids[4]}`;
    await ledger.cancel(ids[5]);
    await drained();

    const causes = ["Thrown", "No such city", "deadline", "By an operator", "lease lapsed"];
    expect(alerts.sort((a, b) => ids.indexOf(a.taskId) - ids.indexOf(b.taskId))).toEqual(
      causes.map((cause, n) => ({
        taskId: ids[n],
        tool: expect.any(String),
        owner: "ann",
        arguments: args,
        message: expect.stringContaining(cause),
      })),
    );
  });
});

test.each([
  [{ limits: [{ rate: 0 }] }, "limits.0.rate"],
  [{ limits: [{ by: "owner" }] }, "needs concurrency or rate"],
  [{ limits: [{ concurrency: 1, by: "customer" }] }, "limits.0.by"],
  [{ limits: [{ concurrency: 1, burst: 2 }] }, "need a rate"],
  [{ limits: [{ rate: 5, group: "llm" }] }, 'limits.0: the group "llm"'],
  [{ onFailure: defineTask({ name: "unexported", handler() {} }) }, "export it"],
])("%j stops the start", async (fields, cause) => {
  const tools = [
    defineTask({ name: "good", limits: [{ rate: 10, group: "llm" }], handler() {} }),
    defineTask({ name: "bad", ...fields, handler() {} }),
  ];
  await expect(openLedger({ tools })).rejects.toThrow(new RegExp(`^tools\\[1\\]: .*${cause}`));
});
