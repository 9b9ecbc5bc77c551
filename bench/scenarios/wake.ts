import { setTimeout as delay } from "node:timers/promises";
import { defineTask, openLedger } from "../../dist/index.js";
import { gather, session2025, wire2025 } from "../../test/support/wire.js";
import { percentile, report } from "../harness.js";

/** From a handler's return, here, to the answer of a `tasks/result` blocked on another replica. */
export async function wake(harness) {
  const { url: databaseUrl } = await harness.database();
  const { url } = await harness.serve(databaseUrl);
  const wire = wire2025(url, await session2025(url));
  let finish: (result: string) => void;
  const handler = () =>
    new Promise((resolve) => {
      finish = resolve;
    });
  const ledger = await openLedger({ databaseUrl, tools: [defineTask({ name: "held", handler })] });
  harness.defer(() => ledger.close());
  await ledger.startWorker();

  async function once() {
    finish = undefined;
    const { messages, ended } = gather(
      await wire.send("tasks/result", { taskId: await ledger.submit("held") }),
    );
    do await delay(10);
    while (!finish);
    const start = performance.now();
    finish("done");
    await ended;
    if (!messages.at(-1).result) throw new Error(JSON.stringify(messages));
    return performance.now() - start;
  }

  const { p95 } = await harness.interleave("ms", {
    async p95() {
      const samples = [];
      while (samples.length < 100) samples.push(await once());
      return percentile(samples, 0.95);
    },
  });
  report("finished to answered, p95", p95, { atMost: 20 }, " ms");
}
