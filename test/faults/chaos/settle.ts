// After the faults: lets the work end, and then tries whether every place can be taken again.
import { setTimeout as delay } from "node:timers/promises";
import { HOOKED } from "./check-events.js";
import { CUSTOMERS, PER_CUSTOMER, WORKER_SLOTS } from "./tools/_sizes.js";
import { SUBSCRIBERS } from "./webhooks.js";

const PATIENCE_MS = 30_000;

/** It gives up in silence, since the checker names what is then amiss. */
async function until(fleet, condition) {
  const stop = AbortSignal.timeout(PATIENCE_MS);
  while (!stop.aborted && !(await fleet.query(`select (${condition}) as met`))[0].met)
    await delay(100);
}

/** Starts tasks that run until they are cancelled, one more than there is room for. */
async function probe(fleet, tool, keys, room) {
  await fleet.query(`
    select taskledger.submit('${tool}', json_build_object(
      'kind', 'endless', 'n', 0, 'label', 'probe', 'customer', i % ${keys}))
    from generate_series(1, ${keys * (room + 1)}) as i`);
  const probes =
    "from taskledger.tasks where finished_at is null and arguments ->> 'label' = 'probe'";
  await until(fleet, `select count(worker) >= ${keys * room} ${probes}`);
  await fleet.query(`select taskledger.cancel(id) ${probes}`);
}

/** A post that a kill or a refusal has put off for some seconds is brought forward. */
async function deliver(fleet) {
  const stop = AbortSignal.timeout(PATIENCE_MS);
  for (; !stop.aborted; await delay(100)) {
    const unheard = Object.entries(SUBSCRIBERS).map(
      ([to, { hears }]) => `
        exists (select from taskledger.task_events e where e.id > ${fleet.receiver.latest[to]} and ${hears})`,
    );
    const [{ waits }] = await fleet.query(`
      with hastened as (
        update taskledger.webhook_posts set next_at = now() where id in (
          select id from taskledger.webhook_posts
          where next_at between now() and now() + interval '3 minutes' for update skip locked))
      select exists (select from taskledger.webhook_posts) or ${unheard.join(" or ")} as waits`);
    if (!waits) return;
  }
}

export async function settle(fleet) {
  const { note } = fleet;
  const at = new Date().toISOString();
  note({ did: "mended", at });
  await until(
    fleet,
    `select count(distinct schedule) = 2 from taskledger.tasks where created_at > '${at}'`,
  );
  await fleet.query("select taskledger.pause(schedule => name) from taskledger.schedules");
  await until(
    fleet,
    `select count(*) >= (select count(*) from (${HOOKED}) as hooked)
     from taskledger.tasks where tool = 'announce'`,
  );
  // A task whose acknowledgement was lost has no caller to answer it. Any other must end alone.
  await until(
    fleet,
    `select count(*) filter (
       where case when tool = 'job' and status = 'input_required'
         then not taskledger.cancel(id) else true end) = 0
     from taskledger.tasks where finished_at is null`,
  );
  await probe(fleet, "capped", CUSTOMERS, PER_CUSTOMER);
  await probe(fleet, "flow", 1, WORKER_SLOTS * fleet.workers.length);
  if (fleet.receiver.latest.ann) await deliver(fleet);
  for (const { process } of fleet.workers) note({ did: "survived", pid: process.child.pid });
}
