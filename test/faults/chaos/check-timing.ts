// What must not happen too early.
import { SILENT } from "./signs.js";
import { LEASE_MS } from "./tools/_sizes.js";

const LEASE = `interval '${LEASE_MS} ms'`;
const time = (notes, field = "at") => `(${notes}.note ->> '${field}')::timestamptz`;

export const TIMING_RULES = {
  "early undo": `
    select distinct effect.task, format('that of %s ran before the effect', began.message)
    from chaos.notes effect
    join chaos.notes undo on (undo.task, undo.did) = (effect.task, 'undid')
      and undo.note -> 'step' = effect.note -> 'step' and undo.line < effect.line
    join taskledger.task_events began on (began.task_id, began.event) = (effect.task, 'step_began')
      and began.message = effect.note ->> 'step'
    where effect.did = 'effect' and ${SILENT} >
      chaos.silence((effect.note ->> 'pid')::int, began.at - ${SILENT}, ${time("undo")})`,

  "early retry": `
    select retry.id, 'it started before the undo had ended'
    from taskledger.tasks retry join taskledger.tasks undo on undo.undo_of = retry.retry_of
    where (select min(id) from taskledger.task_events where task_id = retry.id and event = 'started')
      < (select min(id) from taskledger.task_events where task_id = undo.id and event = 'completed')`,

  // It is over with the first sign from any worker, and the others must follow soon. A worker that
  // was silent after its last renewal may have lost the lease then, though the sweep came later.
  // So may one that was frozen from the lease's end to the outage's, which hides its silence.
  outage: `
    with outages as materialized (
      select ${time("n", "since")} as since, ${time("n")} as until,
        (select min(at) from chaos.signs where at > ${time("n")}) as back
      from chaos.notes n where did = 'outage'
    ), lapses as materialized (
      select task_id, at, chaos.pid_in(message) as pid, (
        select max(lease_until) - ${LEASE} from chaos.lapses
        where task_id = e.task_id and lease_until <= e.at) as renewed
      from taskledger.task_events e where event = 'lease_lapsed'
    )
    select task_id, format('it cost process %s a lease, though that was in touch before and after', pid)
    from outages join lapses on at between since and back + 3 * ${LEASE}
    where chaos.silence(pid, least(renewed, since - ${LEASE}), since) < ${SILENT}
      and (at < back or chaos.silence(pid, back, at) < ${SILENT})
      and not exists (
        select from chaos.notes n
        where did = 'fault' and note ->> 'name' = 'freeze' and (note ->> 'pid')::int = pid
          and ${time("n", "since")} < renewed + ${LEASE} + ${SILENT} and ${time("n")} > until - ${SILENT})`,
};
