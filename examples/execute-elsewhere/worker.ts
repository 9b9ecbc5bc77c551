// A worker that knows nothing of MCP. Any number may run.
import { setTimeout as delay } from "node:timers/promises";
import { sql } from "./jobs.js";

function countPrimes(upTo: number): number {
  const composite = new Uint8Array(upTo + 1);
  let count = 0;
  for (let n = 2; n <= upTo; n++) {
    if (composite[n]) continue;
    count++;
    for (let multiple = n * n; multiple <= upTo; multiple += n) composite[multiple] = 1;
  }
  return count;
}

/** One transaction takes the job and finishes its task, so a crash puts the job back. */
function workOnce(): Promise<boolean> {
  return sql.begin(async (tx) => {
    const [job] = await tx`
      delete from example_jobs
      where task_id = (select task_id from example_jobs order by task_id limit 1 for update skip locked)
      returning task_id, up_to`;
    if (!job) return false;
    const result = `There are ${countPrimes(job.up_to)} primes up to ${job.up_to}`;
    // A task that has been removed meanwhile has no row, and needs no result.
    await tx`select taskledger.complete(id, ${result}) from taskledger.tasks where id = ${job.task_id}`;
    return true;
  });
}

console.log("The outside worker is polling example_jobs");
for (;;) {
  const worked = await workOnce().catch((error: Error) => console.error(error.message));
  if (!worked) await delay(200);
}
