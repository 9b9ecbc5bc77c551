create or replace function taskledger._record_new_steps() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp set jit = off as $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select s.task_id, e.event, t.status, t.attempt, t.tool, t.owner, actor, s.name,
    taskledger._step_detail(e.event, s.request, s.value, s.message, s.approvers)
  from new_rows s
  cross join lateral (
    select status, attempt, tool, owner, created_at, origin_id from taskledger.tasks
    where id = s.task_id offset 0
  ) as t
  cross join lateral (
    select case when s.kind in ('late', 'repeat', 'final', 'tail') then null
      when t.origin_id is not null and s.created_at < t.created_at then 'step_kept'
      else taskledger._step_event(s.kind, s.state) end
  ) as e (event)
  where e.event is not null;
  return null;
end $$;

comment on function taskledger._record_new_steps is
  'Internal: writes the events of new steps, signals and questions.';

create or replace trigger record_new_steps after insert on taskledger.task_steps
referencing new table as new_rows
execute function taskledger._record_new_steps();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_new_steps from public;
