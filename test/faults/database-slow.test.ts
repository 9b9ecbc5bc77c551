import { defineTask } from "taskledger";
import { expect, onTestFinished, test } from "vitest";
import { CLIENTS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { startLedger } from "../support/ledger.js";
import { startProxy } from "../support/proxy.js";
import { gather, wire2025, wire2026 } from "../support/wire.js";

const job = defineTask({ name: "job", taskSupport: "optional", handler: () => "done" });

async function proxyTo(url, options) {
  const proxy = await startProxy(url, options);
  onTestFinished(proxy.close);
  return proxy;
}

describeOnPostgres("a worker that an outage kept from starting", () => {
  test("takes no task afterwards", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await proxyTo(url);
    const options = { tools: [job], worker: false, logLevel: "silent" };
    const ledger = await startLedger({ databaseUrl: proxy.url, ...options });
    proxy.blackHole();
    const cutting = setInterval(proxy.cut, 20);
    await expect(ledger.startWorker()).rejects.toMatchObject({ kind: "unavailable" });
    clearInterval(cutting);
    proxy.restore();

    await expect.poll(() => ledger.startWorker()).toBeTruthy();
    for (let n = 0; n < 20; n++) await ledger.wait(await ledger.submit("job"));
    expect(
      await sql`select distinct actor from taskledger.task_events where event = 'started'`,
    ).toHaveLength(1);
  });
});

describeOnPostgres("on a slow link", () => {
  test("a payload that takes longer than a small statement may is written and read, and holds up nothing else", async () => {
    const { url, sql } = await freshDatabase();
    // Eight seconds' worth: a small statement has five, and two more to be cancelled.
    const text = "x".repeat(4_000_000);
    const proxy = await proxyTo(url, { bytesPerSecond: 500_000 });
    const ledger = await startLedger({
      databaseUrl: proxy.url,
      tools: [job],
      poolSize: 16,
      seal: false,
    });
    const [{ id }] = await sql`select taskledger.submit('elsewhere') as id`;
    await sql`select taskledger.complete(${id}, ${JSON.stringify(text)}::text::json)`;

    const large = Promise.all([
      ledger.get(id),
      fetch(`${ledger.url}/api/tasks/${id}`).then((response) => response.json()),
      ledger.submit("elsewhere", { text }),
    ]);
    const small = ledger.submit("job").then(ledger.wait);
    expect(await Promise.race([large, small])).toMatchObject({ status: "completed" });

    const [task, detail, submitted] = await large;
    expect([task, detail].map(({ result }) => result.content[0].text === text)).toEqual([
      true,
      true,
    ]);
    expect(
      await sql`select length(arguments->>'text') from taskledger.tasks where id = ${submitted}`,
    ).toEqual([{ length: text.length }]);
  });

  test("a small statement that gets no connection fails alone, and the large ones behind it go on", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await proxyTo(url, { bytesPerSecond: 500_000 });
    const options = { poolSize: 1, worker: false, seal: false, logLevel: "silent" };
    const ledger = await startLedger({ databaseUrl: proxy.url, ...options });
    const submit = (length) => ledger.submit("elsewhere", { text: "x".repeat(length) });
    const first = submit(4_000_000);
    const sending = () => sql`
      select from pg_stat_activity
      where datname = current_database() and state = 'active' and wait_event = 'ClientRead'`;
    await expect.poll(sending).toHaveLength(1);

    const all = Promise.all([first, submit(400_000), submit(400_000)]);
    await expect(ledger.list()).rejects.toThrow("slow to answer");
    await all;
    expect(await sql`select from taskledger.tasks`).toHaveLength(3);
  });

  test("a read of unknown size that ran out of time gets longer when it is tried again", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await proxyTo(url, { bytesPerSecond: 500_000 });
    const ledger = await startLedger({ databaseUrl: proxy.url, worker: false, logLevel: "silent" });
    const id = await ledger.submit("elsewhere");
    await sql`insert into taskledger.task_events (task_id, event, actor, message)
      values (${id}, 'updated', 'sql', repeat('x', 4000000))`;
    const history = () => ledger.history(id).catch((error) => error.kind);
    expect(await history()).toBe("unavailable");
    await expect.poll(history, { timeout: 60_000 }).toHaveLength(2);
  });

  test("large arguments, results and journals pass a slow link in one attempt", async () => {
    const { url, sql } = await freshDatabase();
    const proxy = await startProxy(url, { bytesPerSecond: 12_500_000 });
    async function steps(ctx) {
      for (let n = 0; n < 8; n++) await ctx.step(`step-${n}`, () => "x".repeat(10_000_000));
      if (ctx.attempt === 1) fail("So that the journal is read back");
    }
    const options = { databaseUrl: proxy.url, seal: false, worker: false, concurrency: 32 };
    const ledger = await startHandlers({ steps, echo: (_, { text }) => text }, options);
    await sql`select taskledger.submit('echo', json_build_object('text', repeat('x', 3500000)))
      from generate_series(1, 20)`;
    await ledger.submit("steps");
    await ledger.startWorker();
    const states = () =>
      sql`select distinct tool, status, attempt from taskledger.tasks order by 1`;
    await expect.poll(states, { timeout: 80_000, interval: 250 }).toEqual([
      { tool: "echo", status: "completed", attempt: 1 },
      { tool: "steps", status: "completed", attempt: 2 },
    ]);
    await ledger.close();
    proxy.close();
  });
});

describeOnPostgres("those who wait for a task", () => {
  test("are all told of an error that will not pass", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({
      databaseUrl: url,
      tools: [job],
      worker: false,
      logLevel: "silent",
    });
    const taskId = await ledger.submit("job");
    const [older, newer] = [wire2025(ledger.url), wire2026(ledger.url)];
    const waited = ledger.wait(taskId).catch((error) => error);
    const streams = [
      older.send("tasks/result", { taskId }),
      newer.send("subscriptions/listen", { notifications: { taskIds: [taskId] } }),
    ];
    const plain = older.request("tools/call", { name: "job" });
    const opened = (await Promise.all(streams)).map(gather);
    await expect.poll(() => sql`select 1 from taskledger.tasks`).toHaveLength(2);

    await sql`
      create or replace function taskledger._read(ids uuid[], owners text[])
      returns setof taskledger.tasks language plpgsql
      as 'begin raise insufficient_privilege using message = ''No reading''; end'`;
    const told = { message: expect.stringContaining("may not do this: No reading") };
    expect(await waited).toMatchObject(told);
    for (const { ended, messages } of opened) {
      await ended;
      expect(messages.at(-1).error).toMatchObject(told);
    }
    expect((await plain).error.message).toMatch(/No reading\. The task's id is [0-9a-f-]{36}/);
  });

  test("sit out an outage", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, worker: false, logLevel: "silent" });
    const id = await ledger.submit("elsewhere");
    const waited = ledger.wait(id);
    const asked = gather(await wire2025(ledger.url).send("tasks/result", { taskId: id }));

    // Each read fails as in a shutdown, for longer than an error that will not pass is borne.
    await sql.unsafe(`
      create sequence reads;
      alter function taskledger._read rename to _read_aside;
      create function taskledger._read(ids uuid[], owners text[]) returns setof taskledger.tasks
      language plpgsql as $$ begin
        if nextval('reads') < 6 then raise admin_shutdown; end if;
        return query select * from taskledger._read_aside(ids, owners);
      end $$;
      select taskledger.complete('${id}', '"done"')`);
    expect((await waited).status).toBe("completed");
    await asked.ended;
    expect(asked.messages.at(-1).result.content[0].text).toBe("done");
  });
});

describeOnPostgres("a transaction left open on some tasks", () => {
  test("holds up only changes to those, which are refused in the end and can be made again", async () => {
    const { url, sql } = await freshDatabase();
    const ledger = await startLedger({ databaseUrl: url, tools: [job] });
    const client = await CLIENTS["2025-11-25"](ledger.url);
    const ids = await Promise.all(Array.from({ length: 30 }, () => ledger.submit("elsewhere")));
    const session = await sql.reserve();
    await session`begin`;
    await session`select from taskledger.tasks for update`;

    // Three times as many as there are connections.
    const changes = ids.map((taskId, n) => {
      if (n % 3 === 0) return ledger.signal(taskId, "go").catch((error) => error);
      if (n % 3 === 1)
        return wire2025(ledger.url)
          .request("tasks/cancel", { taskId })
          .then(({ error }) => error);
      const init = { method: "POST", headers: { "content-type": "application/json" }, body: "{}" };
      return fetch(`${ledger.url}/api/tasks/${taskId}/cancel`, init)
        .then((response) => response.json())
        .then(({ error }) => error);
    });
    await expect
      .poll(
        () => sql`select 1 from pg_stat_activity
          where datname = current_database() and wait_event_type = 'Lock'`,
      )
      .not.toHaveLength(0);

    async function otherWork() {
      await client.result(await client.start("job"));
      await client.get(ids[0]);
      await ledger.cancel(await ledger.submit("elsewhere"));
      return (await fetch(`${ledger.url}/api/tasks`)).status;
    }
    expect(await Promise.race([otherWork(), ...changes])).toBe(200);
    for (const error of await Promise.all(changes))
      expect(error.message).toContain("Another transaction has this locked");

    const cancelled = ledger.cancel(ids[0]);
    await session`rollback`;
    expect(await cancelled).toBe(true);
  });
});
