create or replace function taskledger._pick_from_suspects(
  tool_names text[], out picked tid[], out ready timestamptz[]
)
language plpgsql as $$
declare
  task record;
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits
    from taskledger.tasks t left join taskledger.tools p on p.name = t.tool
    where t.queued_at is not null and t.suspect and t.tool = any (tool_names) and p.paused is not true
    order by t.queued_at
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    select array[t.ctid], array[t.updated_at] into picked, ready from taskledger.tasks t
    where t.id = task.id and t.queued_at is not null
    for no key update skip locked;
    exit when found;
  end loop;
end $$;

comment on function taskledger._pick_from_suspects is
  'Internal: locks one task that may have killed its workers.';
