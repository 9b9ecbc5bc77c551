create or replace function taskledger._record_step() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  event text := case
    when tg_op = 'DELETE' then
      case old.state when 'waiting' then 'withdrawn' else 'step_removed' end
    when (new.task_id, new.kind, new.name) <> (old.task_id, old.kind, old.name) then 'step_edited'
    when new.kind = 'unheard' then
      case when new.state <> old.state then taskledger._step_event(new.kind, new.state) end
    when new.kind = 'failure' and (
      (new.seq, new.tries) is distinct from (old.seq, old.tries)
      or (new.state = 'waiting' and old.state <> 'waiting')) then 'step_failed'
    when new.kind <> 'failure' and old.state = 'waiting' and new.state <> 'waiting'
      then taskledger._step_event(new.kind, new.state)
    when new.kind = 'began' and old.value is null and new.value is not null then 'step_ended_late'
    when old.approvers is null and new.approvers is not null then 'asked'
    -- A worker also sets `seq` for the first time, the counts and the marks on a failure. Those are not edits.
    when (new.value::text, new.request::text, new.message, new.settled_by, new.approvers)
        is distinct from
        (old.value::text, old.request::text, old.message, old.settled_by, old.approvers)
      or new.seq is distinct from coalesce(old.seq, new.seq)
      or (new.kind <> 'failure' and (new.state, new.wake_at) is distinct from (old.state, old.wake_at))
      then 'step_edited'
  end;
begin
  -- When a step is deleted with its task, no task is found here, and only "removed" is recorded.
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select id, event, status, attempt, tool, owner, taskledger._actor(), old.name,
    taskledger._step_detail(event, new.request, new.value, new.message, new.approvers)
  from taskledger.tasks
  where id = old.task_id and event is not null;
  if found and event in ('step_edited', 'step_removed') then
    perform taskledger._count_edit(array[old.task_id]);
  end if;
  return null;
end $$;

comment on function taskledger._record_step is
  'Internal: writes the event of a step that settles, changes or is removed.';

create or replace trigger record_step after update or delete on taskledger.task_steps
for each row execute function taskledger._record_step();

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_step from public;
