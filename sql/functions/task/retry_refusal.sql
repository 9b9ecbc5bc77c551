-- `_retry` raises this refusal, and the console offers only what it allows.
create or replace function taskledger._retry_refusal(id uuid, resume boolean, from_a_step boolean)
returns text
language plpgsql stable as $$
begin
  return (
    select case
      when t.finished_at is null then format('Task %s has not finished. Cancel it first.', t.id)
      when t.undo_of is not null then case
        when t.status = 'completed' and not t.is_error then format(
          'Task %s has undone the task %s. To do the work again, retry that one.', t.id, t.undo_of)
        when t.undo_closed then format(
          'The undo %s has been given up, and might now take back newer work.', t.id)
        when not exists (select from taskledger.tasks undone where undone.id = t.undo_of)
          then format('The task %s that this one was to undo has been removed', t.undo_of)
      end
      when not exists (select from taskledger.tools where name = t.tool and runs_on_worker)
        then format('No worker runs the tool "%s", so its tasks cannot be retried', t.tool)
      when resume and (not from_a_step or taskledger._is_undone(t)) then taskledger._resume_refusal(t.id)
    end
    from taskledger.tasks t where t.id = _retry_refusal.id);
end $$;

comment on function taskledger._retry_refusal is
  'Internal: why a task cannot be started again in this way, or null if it can.';

create or replace function taskledger._from_refusal(name text, inside text) returns text
language sql immutable
return 'The step "' || name || '" ran inside the step "' || inside || '". Resume from that one.';

comment on function taskledger._from_refusal is
  'Internal: why a resume cannot start from this entry, or null if it can.';

create or replace function taskledger._raise_refusal(refusal text, code text) returns void
language plpgsql as $$
begin
  if refusal is not null then
    raise exception '%', refusal using errcode = code;
  end if;
end $$;

comment on function taskledger._raise_refusal is
  'Internal: raises a refusal, unless it is null.';
