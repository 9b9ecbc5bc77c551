// What must hold between tasks.
import {
  CUSTOMERS,
  MAP_CONCURRENCY,
  PER_CUSTOMER,
  STARTS_PER_SECOND,
  WORKER_SLOTS,
} from "./tools/_sizes.js";

/**
 * How many tasks ran under each `key` after each event. A place is taken only once the commit that
 * freed it is visible, so the order of events shows no more at once than there were.
 */
const running = (key, where) => `(
  select task_id, key, sum(change) over (partition by key order by id) as running from (
    select id, task_id, key, runs - lag(runs, 1, 0) over (partition by task_id order by id) as change
    from (
      select e.id, e.task_id, ${key} as key, (e.event in ('started', 'resumed'))::int as runs
      from taskledger.tasks t join taskledger.task_events e on e.task_id = t.id
      where ${where} and e.event in ('started', 'resumed', 'waiting', 'retrying', 'released',
        'lease_lapsed', 'completed', 'failed', 'cancelled')
    ) as moves
  ) as changes
) as counted`;

const CUSTOMER = "t.arguments ->> 'customer'";
const PROBE = "t.arguments ->> 'label' = 'probe'";

export const RULES = {
  refused: `
    select task, error from chaos.notes, jsonb_array_elements_text(note #> '{value,errors}') as error
    where did = 'told'`,

  lost: `
    select task, 'acknowledged, and not in the table' from chaos.notes n
    where did = 'told' and task is not null
      and not exists (select from taskledger.tasks where id = n.task)`,

  hung: `
    select id, format('it is %s, and waits for %s', status, coalesce(waiting_for, 'nothing'))
    from taskledger.tasks where finished_at is null`,

  "double child": `
    select parent_id, format('%s was made %s times', arguments ->> 'label', count(*))
    from taskledger.tasks where parent_id is not null
    group by parent_id, tool, arguments ->> 'label' having count(*) > 1
    union all
    select coalesce(p.origin_id, p.id), format('%s completed again after a resume', c.arguments ->> 'label')
    from taskledger.tasks c join taskledger.tasks p on p.id = c.parent_id where c.status = 'completed'
    group by 1, c.tool, c.arguments ->> 'label' having count(distinct p.id) > 1`,

  orphan: `
    select c.id, format('its parent is %s, and it goes on', p.status)
    from taskledger.tasks c join taskledger.tasks p on p.id = c.parent_id
    where c.parent_step is not null and c.finished_at is null and p.finished_at is not null
    union all
    select n.task, format('its handler still runs in process %s', n.note -> 'pid')
    from chaos.notes n join taskledger.tasks t on t.id = n.task
    where t.parent_id is not null and n.did in ('entered', 'left')
      and n.note -> 'pid' in (select note -> 'pid' from chaos.notes where did = 'survived')
    group by n.task, n.note -> 'pid'
    having sum(case n.did when 'entered' then 1 else -1 end) > 0`,

  "left waiting": `
    select id, 'its children have all ended' from taskledger.tasks p
    where waiting_for = 'children' and not exists (
      select from taskledger.tasks c
      where c.parent_id = p.id and c.parent_step is not null and c.finished_at is null)`,

  key: `
    select coalesce(t.origin_id, t.id), format('the step %s had several idempotency keys', note ->> 'step')
    from chaos.notes n join taskledger.tasks t on t.id = n.task where did = 'ran'
    group by 1, note ->> 'step' having min(note ->> 'value') <> max(note ->> 'value')`,

  cap: `
    select task_id, format('%s ran at once for customer %s', running, key)
    from ${running(CUSTOMER, "t.tool = 'capped'")} where running > ${PER_CUSTOMER}
    union all
    select key, format('%s of its children ran at once', running)
    from ${running("t.parent_id", "t.parent_step = 'wide'")} where running > ${MAP_CONCURRENCY}`,

  // An event is written a moment after its start is counted, so the first gap of five may be short.
  rate: `
    select task_id, format('six starts took %s', took) from (
      select task_id, at - lag(at, 5) over (order by id) as took from taskledger.task_events
      where tool = 'metered' and event in ('started', 'resumed')
    ) as starts where took < 4 * interval '1 s' / ${STARTS_PER_SECOND}`,

  slot: `
    select null::uuid, format('after the faults, customer %s got %s places', customer, coalesce(max(running), 0))
    from generate_series(0, ${CUSTOMERS - 1}) as customer
    left join ${running(CUSTOMER, `t.tool = 'capped' and ${PROBE}`)} on key = customer::text
    group by customer having coalesce(max(running), 0) < ${PER_CUSTOMER}
    union all
    select null, format('after the faults, the workers ran %s tasks at once', coalesce(max(running), 0))
    from ${running("t.tool", `t.tool = 'flow' and ${PROBE}`)}
    having coalesce(max(running), 0) <
      ${WORKER_SLOTS} * (select count(*) from chaos.notes where did = 'survived')`,

  "double time": `
    select min(id::text)::uuid, format('the schedule %s ran %s times for %s', schedule, count(*), scheduled_at)
    from taskledger.tasks where schedule is not null
    group by schedule, scheduled_at having count(*) > 1`,

  schedule: `
    select task_id, 'it began before the last run had ended' from (
      select task_id, event, lag(event) over (order by e.id) as before
      from taskledger.tasks t join taskledger.task_events e on e.task_id = t.id
      where t.schedule = 'skip' and event in ('created', 'completed', 'failed', 'cancelled')
    ) as runs where event = 'created' and before = 'created'
    union all
    select null, format('%s did not run after the faults', name) from unnest('{allow,skip}'::text[]) as name
    where not exists (
      select from taskledger.tasks where schedule = name and created_at > (
        select (note ->> 'at')::timestamptz from chaos.notes where did = 'mended'))`,

  alert: `
    select t.id, format('it is %s, and has %s alerts', t.status, count(a.id))
    from taskledger.tasks t left join taskledger.tasks a on a.alert_for = t.id
    group by t.id having count(a.id) <> ((t.status = 'failed' or t.is_error) and t.tool in ('flow', 'hurried'))::int`,
};
