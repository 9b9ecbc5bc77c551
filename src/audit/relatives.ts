// The tasks that an erasure reaches. A removed task is found through its first event.
import type { Query } from "../db/driver.js";
import { arrayOf } from "./events.js";

// `source_ids` does not say what kind each link is, so that is read from the event's message.
const LINKS = `
  links (id, source, kind) as materialized (
    select id, source, kind
    from taskledger.tasks, unnest(
      array[parent_id, retry_of, undo_of, alert_for, hook_for],
      array['child', 'retry', 'undo', 'alert', 'hook']
    ) as link (source, kind)
    where num_nonnulls(parent_id, retry_of, undo_of, alert_for, hook_for) > 0 and source is not null
    union all
    select task_id, source, case substring(split_part(message, ' of ' || source, 1), '[A-Za-z]+$')
      when 'Child' then 'child' when 'Undo' then 'undo' when 'failure' then 'alert'
      when 'event' then 'hook' else 'retry' end
    from taskledger.task_events, unnest(source_ids) as source where source_ids is not null
  )`;

/**
 * These tasks, the tasks that they are retries of, and all that stem from any of them. Each comes
 * after the task through which it was found.
 */
export function readFamily(
  query: Query,
  ids: string[],
): Promise<{ id: string; unfinished: boolean }[]> {
  return query(
    `with recursive ${LINKS}, ways (here, there) as materialized (
      select source, id from links union all select id, source from links where kind = 'retry'
    ), family (id) as (
      select unnest($1::text::uuid[])
      union
      select there from ways join family on here = family.id
    )
    select id, (select finished_at is null from taskledger.tasks t where t.id = family.id) as unfinished
    from family`,
    [arrayOf(ids)],
  );
}

/**
 * The tasks that hooks started for tasks that are now erased. Their arguments name the erased ones.
 */
export async function readHookTasks(query: Query): Promise<string[]> {
  const rows = await query<{ id: string }>(
    `select task_id as id from taskledger.task_events, unnest(source_ids) as source
    where source_ids is not null and starts_with(actor, 'hook:')
      and not exists (select from taskledger.tasks where id = source)
      and (select bool_or(e.event = 'erased') and count(e.owner) = 0
        from taskledger.task_events e where e.task_id = source)`,
  );
  return rows.map(({ id }) => id);
}

/**
 * The tasks outside a family that may have copies of its data: its ancestors, their retries and
 * undos, and any task that has taken over an outcome. Other children get nothing from taskledger.
 */
export async function readHolders(query: Query, family: string[]): Promise<string[]> {
  const rows = await query<{ id: string }>(
    `with recursive ${LINKS}, ways (here, there) as materialized (
      select id, source from links where kind in ('child', 'retry')
      union all
      select source, id from links where kind in ('retry', 'undo')
      union all
      select child_id, task_id from taskledger.child_outcomes
    ), reached (id) as (
      select unnest($1::text::uuid[])
      union
      select there from ways join reached on here = reached.id
    )
    select id from reached except select unnest($1::text::uuid[])`,
    [arrayOf(family)],
  );
  return rows.map(({ id }) => id);
}
