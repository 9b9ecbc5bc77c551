-- They go straight to the worker whose code fits. In the queue, any worker could take them.
create or replace function taskledger._pick_from_diverged(
  ids uuid[], wanted integer, out picked tid[], out ready timestamptz[]
)
language plpgsql as $$
declare
  task record;
  taken uuid[];
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits, d.held_ids
    from taskledger.divergences d
    join taskledger.tasks t on t.id = d.task_id
    left join taskledger.tools p on p.name = t.tool
    where d.task_id = any (ids) and p.paused is not true
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    continue when (select count(*) from taskledger.tasks t where t.id = any (task.held_ids)) > (
      select count(*) from (
        select from taskledger.tasks t where t.id = any (task.held_ids) for no key update skip locked
      ) as locked);
    continue when not exists (select from taskledger.divergences d where d.task_id = task.id);

    perform taskledger._end_divergence(task.id);
    taken := taken || task.id;
    -- A limit is checked for one task at a time.
    exit when cardinality(taken) = wanted or task.limits is not null;
  end loop;
  select array_agg(t.ctid), array_agg(t.queued_at) into picked, ready
  from taskledger.tasks t where t.id = any (taken);
end $$;

comment on function taskledger._pick_from_diverged is
  'Internal: locks diverged tasks for a worker that has found its code to fit them.';
