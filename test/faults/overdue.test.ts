import { setTimeout as delay, setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startHandlers } from "../support/handlers.js";
import { gate } from "../support/ledger.js";
import { startProxy } from "../support/proxy.js";

const lease = 3000;
const block = (ms) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

/** The first run of its task does `first`, and then waits to be aborted. */
async function start(first) {
  const { url, sql } = await freshDatabase();
  const proxy = await startProxy(url);
  onTestFinished(proxy.close);
  const [entered, go, aborted] = [gate(), gate(), gate()];
  let runs = 0;
  async function job(ctx) {
    if (++runs > 1) return;
    ctx.signal.addEventListener("abort", () => aborted.open());
    entered.open();
    await go;
    await first(proxy);
    await aborted;
  }
  const ledger = await startHandlers(
    { job },
    { databaseUrl: proxy.url, lease, logLevel: "silent" },
  );
  await ledger.submit("job");
  await entered;
  go.open();
  await aborted;
  async function cost() {
    const finished = () =>
      sql`select status, attempt, lapses from taskledger.tasks where finished_at is not null`;
    await expect.poll(finished).toHaveLength(1);
    return (await finished())[0];
  }
  return { proxy, cost };
}

describeOnPostgres("a lease that runs out while the worker stands still", () => {
  test.each(
    Object.entries({
      idle: () => delay(1),
      busy: () => nextTurn().then(() => block(5)),
    }),
  )("costs no attempt if the database is away by then, and the process is %s", async (_, pass) => {
    const { proxy, cost } = await start((proxy) => {
      proxy.blackHole();
      block(lease);
    });
    // The outage's length is what is tested.
    for (const outage = AbortSignal.timeout(lease); !outage.aborted; ) await pass();
    proxy.restore();
    expect(await cost()).toEqual({ status: "completed", attempt: 1, lapses: 0 });
  });

  test("costs no attempt if the database is back soon after the worker", async () => {
    const { cost } = await start(async (proxy) => {
      await delay(lease * 0.3);
      proxy.blackHole();
      block(lease * 0.6);
      await delay(lease * 0.28);
      proxy.restore();
    });
    expect(await cost()).toEqual({ status: "completed", attempt: 1, lapses: 0 });
  });

  test.each(
    Object.entries({
      "the database answers": () => block(lease),
      async "a renewal was on its way"() {
        block(lease / 5);
        await delay(1);
        block(lease);
      },
      "the connections were closed meanwhile"(proxy) {
        proxy.cut();
        block(lease);
      },
      async "the handler goes on blocking after its abort"() {
        block(lease);
        for (let turn = 0; turn < 8; turn++) await nextTurn().then(() => block(lease / 5));
      },
    }),
  )("costs an attempt if %s", async (_, first) => {
    const { cost } = await start(first);
    expect(await cost()).toEqual({ status: "completed", attempt: 2, lapses: 1 });
  });
});
