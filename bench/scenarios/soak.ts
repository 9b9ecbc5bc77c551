import { setTimeout as delay } from "node:timers/promises";
import { report, residentMb } from "../harness.js";

const MINUTES = 5;
const BACKLOG = 5000;

/** One run at full load. A transaction holds its snapshot through the second minute. */
export async function soak(harness) {
  const { url, sql } = await harness.database();
  const worker = await harness.process("queue.js", "taskledger", url);
  const producer = await harness.process("queue.js", "taskledger", url);
  await worker.ask("work", {});

  const minutes = [];
  let [submitted, ran] = [0, 0];
  for (let minute = 1; minute <= MINUTES; minute++) {
    const [start, ranBefore] = [performance.now(), ran];
    const held =
      minute === 2 &&
      sql.begin(
        "isolation level repeatable read",
        (tx) => tx`select pg_current_xact_id(), pg_sleep(60)`,
      );
    while (performance.now() - start < 60_000) {
      ran = await worker.ask("ran");
      if (submitted - ran > BACKLOG) {
        await delay(50);
      } else {
        await producer.ask("fill", 1000);
        submitted += 1000;
      }
    }
    await held;
    const [rate, megabytes] = [(ran - ranBefore) / 60, residentMb(worker.pid)];
    minutes.push({ rate, megabytes });
    console.log(
      `  minute ${minute}: ${Math.round(rate)} tasks/s, ${Math.round(megabytes)} MB${held ? ", a transaction open" : ""}`,
    );
  }

  const [first, last] = [minutes[0], minutes.at(-1)];
  report("throughput of the last minute, against the first", last.rate / first.rate, {
    atLeast: 0.8,
  });
  report("the worker's memory, against the first minute", last.megabytes / first.megabytes, {
    atMost: 1.2,
  });
}
