import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, untilBlocked } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { wire2026 } from "../support/wire.js";
import { setUpWebhooks } from "./fixture.js";

const REFUSAL = expect.stringContaining("limit of 100 webhook subscriptions");

/** Three replicas, and an owner who has `count` subscriptions. */
async function setUp(count, more = {}) {
  const { sql, receiver, options } = await setUpWebhooks(more);
  const replicas = [
    await startLedger(options),
    await startLedger(options),
    await startLedger(options),
  ];
  const request = (n, ...message) => wire2026(replicas[n % 3].url).request(...message);
  const subscribe = (n) =>
    request(n, "events/subscribe", receiver.params({ arguments: { tool: `tool${n}` } }));
  for (let n = 0; n < count; n++) await subscribe(n);
  const live = () => sql`select from taskledger.subscriptions where expires_at > now()`;
  return { sql, request, subscribe, live };
}

describeOnPostgres("the limit of an owner's subscriptions", () => {
  test("holds when they reach several replicas at once, and lets each be renewed", async () => {
    const { sql, subscribe, live } = await setUp(98);
    await sql.unsafe(`
      create function slow() returns trigger language plpgsql
      as 'begin perform pg_sleep(0.1); return null; end';
      create trigger slow after insert on taskledger.subscriptions for each row execute function slow()`);
    const replies = await Promise.all([98, 99, 100, 101, 102, 103].map(subscribe));
    expect(replies.flatMap(({ error }) => error?.message ?? [])).toEqual(Array(4).fill(REFUSAL));
    expect(await live()).toHaveLength(100);
    expect((await subscribe(0)).result.cursor).toBeDefined();
  });

  test("keeps the place of one that would lapse while it is being renewed", async () => {
    const { sql, subscribe, live } = await setUp(100);
    const session = await sql.reserve();
    await session`select pg_advisory_lock(1)`;
    await sql.unsafe(`
      create function held() returns trigger language plpgsql
      as 'begin perform pg_advisory_xact_lock(1); return null; end';
      create trigger held after update of scopes on taskledger.subscriptions
      for each row when (new.arguments->>'tool' = 'tool0') execute function held()`);
    const [{ lapse }] = await sql`
      update taskledger.subscriptions set expires_at = now() + '2 s'
      where arguments->>'tool' = 'tool0' returning expires_at::text as lapse`;
    const renewed = subscribe(0);
    await untilBlocked(sql, "advisory");
    await sql`select pg_sleep_until(${lapse}::text::timestamptz)`;
    expect((await subscribe(100)).error?.message).toEqual(REFUSAL);
    await session`select pg_advisory_unlock(1)`;
    session.release();
    expect((await renewed).result.cursor).toBeDefined();
    expect(await live()).toHaveLength(100);
  });

  test("is checked without waiting for the owner's starts", async () => {
    const tools = [defineTask({ name: "plain", handler() {} })];
    const { sql, request, subscribe } = await setUp(0, { tools, maxUnfinishedTasks: 10 });
    const session = await sql.reserve();
    await session`begin`;
    await session`select taskledger.submit('plain', idempotency_key => 'k')`;
    const started = request(0, "tools/call", {
      name: "plain",
      _meta: { "taskledger/idempotencyKey": "k" },
    });
    await untilBlocked(sql, "transactionid");
    await sql.unsafe(`
      create function alone() returns trigger language plpgsql as $$ begin
        if not exists (select from pg_stat_activity
          where datname = current_database() and wait_event = 'transactionid')
        then raise 'It waited for the start'; end if;
        return null;
      end $$;
      create trigger alone after insert on taskledger.subscriptions for each row execute function alone()`);
    expect((await subscribe(0)).error).toBeUndefined();
    await session`rollback`;
    session.release();
    expect((await started).result.taskId).toBeDefined();
  });
});
