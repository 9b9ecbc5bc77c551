import { once } from "node:events";
import { defineTool } from "taskledger";
import { expect, test } from "vitest";
import { sdkClient } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import { bearer, gather, session2025, wire2025 } from "../support/wire.js";

function stuckTool() {
  const signals = [];
  const stuck = defineTool({
    name: "stuck",
    async handler(_, { signal }) {
      signals.push(signal);
      await once(signal, "abort");
      return "too late";
    },
  });
  return { stuck, signals };
}

const call = (id, name) => ({ id, method: "tools/call", params: { name } });
const cancel = (requestId) => ({ method: "notifications/cancelled", params: { requestId } });

test("the official client's cancellation aborts an inline tool, and brings no stray answer", async () => {
  const { stuck, signals } = stuckTool();
  const client = await sdkClient((await startLedger({ tools: [stuck], worker: false })).url);
  const errors = [];
  client.onerror = (error) => errors.push(error);
  const stop = new AbortController();
  client.callTool({ name: "stuck" }, undefined, { signal: stop.signal }).catch(() => {});
  await expect.poll(() => signals).toHaveLength(1);
  stop.abort();
  await expect.poll(() => signals[0].aborted).toBe(true);
  await client.ping();
  expect(errors).toEqual([]);
});

describeOnPostgres("a cancellation that reaches another replica", () => {
  test("ends that session's request alone, and the task behind it goes on", async () => {
    const { stuck, signals } = stuckTool();
    const { url: databaseUrl, sql } = await freshDatabase();
    const options = {
      databaseUrl,
      tools: [stuck, ...TOOLS],
      verifyToken: (owner) => ({ owner }),
      callWait: "10m",
    };
    const [one, other] = [await startLedger(options), await startLedger(options)];
    const session = await session2025(one.url, {}, bearer("ann"));
    const [here, there] = [wire2025(one.url, session), wire2025(other.url, session)];

    // Before the request that has its id, and by more than a slow read of its age could hide.
    await there.post(cancel(1));
    await sql`update taskledger.cancelled_requests set cancelled_at = now() - interval '10 s'`;
    const inline = wire2025(one.url, { ...session, accept: "application/json" }).post(
      call(1, "stuck"),
    );
    await expect.poll(() => signals).toHaveLength(1);
    await there.post(cancel("1"));
    await wire2025(other.url, { ...session, ...bearer("bob") }).post(cancel(1));
    await wire2025(other.url, await session2025(one.url, {}, bearer("ann"))).post(cancel(1));

    const plain = gather(await here.post(call(2, "hold")));
    await expect.poll(async () => (await one.list()).tasks).toHaveLength(1);
    expect((await there.post(cancel(2))).status).toBe(202);
    await plain.ended;
    expect(plain.messages).toEqual([]);
    expect((await one.list()).tasks).toMatchObject([{ status: "working" }]);
    expect(signals[0].aborted).toBe(false);

    await there.post(cancel(1));
    expect((await (await inline).json()).error.message).toContain("cancelled");
    expect(signals[0].aborted).toBe(true);
  });
});
