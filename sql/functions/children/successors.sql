-- A failed child may have been resumed or retried on its own. Of the tasks that stem from it, this
-- prefers one that succeeded, then one that is unfinished, then the newest. `task` is null if that
-- one has been removed.
create or replace function taskledger._successors(id uuid, name text)
returns table (index integer, task uuid, finished boolean, succeeded boolean)
language sql stable set jit = off set enable_seqscan = off as $$
  select o.index, best.id, best.finished, best.succeeded
  from taskledger.child_outcomes o
  left join lateral (
    with recursive line (id) as (
      select unnest(array[o.child_id, o.latest_id])
      union
      select r.id from line
      cross join lateral (select t.id from taskledger.tasks t where t.retry_of = line.id offset 0) as r
    )
    select t.id, t.finished_at is not null as finished,
      t.status = 'completed' and not t.is_error as succeeded
    from line cross join lateral (select * from taskledger.tasks where id = line.id offset 0) as t
    where t.id <> o.child_id or o.latest_id = o.child_id
    order by succeeded desc, finished, t.created_at desc, t.id = o.child_id
    limit 1
  ) as best on true
  where (o.task_id, o.name) = (_successors.id, _successors.name)
    and o.failure is not null and o.index >= 0
$$;

comment on function taskledger._successors is
  'Internal: for each failed child of a call or map, the task that has got furthest with its work.';
