-- Reads the tree a level at a time, and stops after `at_most` tasks. There is a row for the task
-- itself, and for each descendant that has a failure or an error result below it.
create or replace function taskledger._count_below(task_id uuid, at_most integer)
returns table (id uuid, failed integer, error_results integer, counted_all boolean)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive level as (
    select array[task_id] as ids, 0::bigint as seen, null::uuid[] as of_failed, null::uuid[] as of_errors,
      array(select t.id from taskledger.tasks t where t.id = task_id and t.origin_id is not null) as resumed,
      null::uuid[] as kept, null::uuid[] as keepers
    union all
    select next.* from level cross join lateral (
      select array_agg(c.id), level.seen + count(*),
        array_agg(c.parent_id) filter (where c.status = 'failed'),
        array_agg(c.parent_id) filter (where c.status = 'completed' and c.is_error),
        array_agg(c.id) filter (where c.is_resumed),
        array_agg(c.id) filter (where c.is_kept), array_agg(c.parent_id) filter (where c.is_kept)
      from (
        select * from taskledger._children_of(level.ids, level.resumed) limit at_most + 1 - level.seen
      ) as c
    ) as next
    where level.ids is not null and level.seen <= at_most
  ),
  -- A kept child's parent_id names an earlier task, so map it to the resumed task that kept it.
  keeper (by_child) as materialized (
    select jsonb_object_agg(k.child, k.parent) from level, unnest(kept, keepers) as k (child, parent)
  ),
  holder (id, failed, error_results) as (
    select parent, sum(failed), sum(1 - failed) from (
      select unnest(of_failed), 1 from level union all select unnest(of_errors), 0 from level
    ) as bad (parent, failed) group by parent
    union all
    select coalesce(((select by_child from keeper) ->> holder.id::text)::uuid,
      (select t.parent_id from taskledger.tasks t where t.id = holder.id)), failed, error_results
    from holder where holder.id <> task_id
  )
  select id, sum(failed)::integer, sum(error_results)::integer, (select max(seen) <= at_most from level)
  from (select * from holder union all select task_id, 0, 0) as each
  group by id
$$;

comment on function taskledger._count_below is
  'Internal: counts the failures and error results below a task, and below each branch that has any.';
