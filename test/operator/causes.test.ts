import { randomUUID } from "node:crypto";
import { defineTask, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

/** The messages of one line have one cause, and no two lines have the same. */
const CAUSES = [
  [
    "Order 7 not found",
    "Order 404 not found",
    "Order ORD-2026-17 not found",
    "Order 500 not found",
  ],
  ["Order 7 was not paid"],
  [
    `No user ${randomUUID()}`,
    "No user cus_NffrFeUfNVHib",
    "No user a.b+c@example.co.uk",
    "No user u7",
  ],
  ["Commit 3f9a1c2 is gone", "Commit deadbeefcafe is gone"],
  ['No file "a b.txt"', "No file 'it'", "No file `c`", "No file “d”"],
  ["It can't start, and won't"],
  ["It can't stop, and won't"],
  [
    "Late at 2026-12-30T11:10:13.123Z",
    "Late at 2026-01-02 03:04:05+01:00",
    "Late at Wed, 30 Dec 2026 1:10 PM",
  ],
  ["Balance is 12.50", "Balance is -3", "Balance is 1,200"],
  ["Rows 1, 2, 3 are bad", "Rows 9 are bad"],
  ["Gave up with 500 ms left", "Gave up with 30 ms left"],
  [
    "HTTP 404 from https://a.example/users/ann?x=y",
    "HTTP 404 from https://a.example/users/bob/posts",
  ],
  ["HTTP 500 from https://a.example/users/ann"],
  ["HTTP 500 from https://a.example/orders/1"],
  ["HTTP 500 from https://b.example/orders/1"],
  ...[404, 500].flatMap((status) => [
    [`Request 1 failed with status code ${status}`, `Request 2 failed with status code ${status}`],
    [`${status} from the bank`],
    [`The bank returned ${status}`],
    [`GET https://a.example/x ${status}`],
    [`Call failed (${status})`],
    [`HTTP/1.1 ${status}`],
  ]),
  ["S3 is down for job 1", "S3 is down for job 2"],
  ["EC2 is down for job 1"],
  ["ORA-00942 in a7-s3-b", "ORA-00942 in b9"],
  ["ORA-01017 in b9"],
  ["It exited with code 1"],
  ["It exited with code 137"],
  ["connect ECONNREFUSED 10.0.0.7:443", "connect ECONNREFUSED 10.0.0.8:80"],
  ["connect ETIMEDOUT 10.0.0.7:443"],
  ['{"error":"rate_limit","id":"req_1a"}', '{"error":"rate_limit","id":"req_2b"}'],
  ['{"error":"bad_key","id":"req_1a"}'],
  [`Job 1: ${"and so on ".repeat(90)}`, `Job 123456789: ${"and so on ".repeat(90)}`],
  ["100% of a_b \\ <b>"],
  ["", " \n"],
];

const ids = async (ledger, filter) =>
  (await ledger.list({ ...filter, limit: 500 })).tasks.map((task) => task.id).sort();

describeOnPostgres("what needs attention", () => {
  test("messages that differ only in their values are one cause, in psql and in the filter", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, worker: false });
    const made = [];
    for (const messages of CAUSES) {
      const rows = await sql`
        select id, taskledger.fail(id, message) from (
          select taskledger.submit('job') as id, message from unnest(${messages}::text[]) as message) as made`;
      made.push(rows.map((row) => row.id).sort());
    }
    const listed = [];
    for (const {
      cause,
      tasks,
    } of await sql`select cause, tasks::int from taskledger.common_errors`) {
      listed.push(await ids(ledger, { cause }));
      expect(listed.at(-1), cause).toHaveLength(tasks);
    }
    for (const [place, [message]] of CAUSES.entries())
      if (message) expect(await ids(ledger, { cause: message }), message).toEqual(made[place]);
    expect(listed.sort()).toEqual(made.sort());
  });

  test("a failure that was run again is left out, with the descendants that it waited for", async () => {
    const { url, sql } = await freshDatabase();
    const tree = defineTask({
      name: "tree",
      input: { depth: z.number() },
      async handler({ depth }, ctx) {
        if (depth === 0) throw new NonRetryableError("The leaf broke");
        if (depth === 2) await ctx.start("aside", "erring", {});
        await ctx.call("below", "tree", { depth: depth - 1 });
      },
    });
    const ledger = await startLedger({ databaseUrl: url, tools: [...TOOLS, tree] });
    const counts = async () =>
      Object.fromEntries(
        await sql`select tool, sum(tasks)::int from taskledger.common_errors group by 1`.values(),
      );
    const root = await reaches(ledger, await ledger.submit("tree", { depth: 2 }), {
      status: "failed",
    });
    await expect.poll(counts).toEqual({ tree: 3, erring: 1 });

    const [middle] = await ids(ledger, { parent: root, tool: "tree" });
    expect(await ids(ledger, { root })).toHaveLength(3);
    expect(await ids(ledger, { root: middle })).toEqual(await ids(ledger, { parent: middle }));
    expect(await ids(ledger, { root, status: "failed" })).toHaveLength(2);

    await sql`select taskledger.pause('tree')`;
    const resumed = await ledger.retry(root, { resume: true });
    expect(await counts()).toEqual({ erring: 1 });
    await sql`select taskledger.unpause('tree')`;
    await reaches(ledger, resumed, { status: "failed" });
    expect(await counts()).toEqual({ tree: 3, erring: 1 });
    expect(await ids(ledger, { tool: "tree", unresolved: true })).toEqual(
      [resumed, ...(await ids(ledger, { root: resumed }))].sort(),
    );
    expect(
      await sql`select recent_failures::int from taskledger.queue_stats where tool = 'tree'`,
    ).toEqual([{ recent_failures: 6 }]);
  });

  test("a failure that a resume keeps stays below the new task, and still needs attention", async () => {
    const broken = new Set(["middle", "top"]);
    const unlessBroken = (ctx, name) =>
      ctx.step("finish", () => broken.has(name) && fail(new NonRetryableError("Broken")));
    const ledger = await startHandlers({
      leaf: (_, { bad }) => (bad ? fail(new NonRetryableError("No")) : "Fine"),
      async middle(ctx) {
        await ctx.map("parts", "leaf", [{ bad: true }, {}], { settled: true });
        await unlessBroken(ctx, "middle");
      },
      async top(ctx) {
        await ctx.call("first", "middle", {});
        await unlessBroken(ctx, "top");
      },
    });
    let { id } = await ledger.run("top");
    const leaf = await ids(ledger, { tool: "leaf", status: "failed" });
    // The second resume keeps a child that had itself kept the failure.
    for (const mended of ["middle", "top"]) {
      broken.delete(mended);
      ({ id } = await ledger.wait(await ledger.retry(id, { resume: true })));
      expect((await ledger.show(id)).tree[0].below).toMatchObject({ failed: 1, errorResults: 0 });
      expect(await ids(ledger, { root: id, status: "failed" })).toEqual(leaf);
      expect(await ids(ledger, { tool: "leaf", unresolved: true })).toEqual(leaf);
    }
    const page = await (await fetch(`${ledger.url}/console/tasks/${id}`)).text();
    expect(page).toMatch(/Below it: .*1 failed/);
    expect(await ids(ledger, { unresolved: true })).toEqual(leaf);
  });

  test("a rare cause is found at once among many failures", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, worker: false, seal: false });
    const [{ id }] = await sql`select taskledger.submit('job') as id`;
    await sql`select taskledger.fail(${id}, 'Disk 3 is full')`;
    await sql.begin(async (tx) => {
      await tx`set local session_replication_role = replica`;
      await tx`
        insert into taskledger.tasks (id, owner, tool, status, finished_at, queued_at, status_message)
        select ('f' || substr(md5(n::text), 2))::uuid, 'local', 'job', 'failed', now(), null,
          repeat('Order ' || n || ' is gone. ', 30)
        from generate_series(1, 10000) as n`;
    });
    const found = await ledger.list({ unresolved: true, cause: "Disk … is full" });
    expect(found).toEqual({ tasks: [expect.objectContaining({ id })] });
  });

  test("the last hour is counted by the time that lists go by, though an event comes later", async () => {
    const { sql } = await freshDatabase();
    await sql.begin(async (tx) => {
      await tx`select taskledger.fail(taskledger.submit('job'), 'No') from generate_series(1, 2)`;
      await tx`set local session_replication_role = replica`;
      await tx`update taskledger.task_events set at = taskledger._recent_since() + interval '1 s'`;
      await tx`
        update taskledger.tasks set finished_at = taskledger._recent_since()
          - (id = (select id from taskledger.tasks limit 1))::int * interval '1 ms'`;
      expect(
        await tx`select recent_failures::int, tasks::int from taskledger.queue_stats, taskledger.common_errors`,
      ).toEqual([{ recent_failures: 1, tasks: 1 }]);
    });
  });
});
