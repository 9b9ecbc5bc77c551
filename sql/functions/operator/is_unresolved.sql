-- The text is searched first, since parsing every error would take much longer.
create or replace function taskledger._is_refused(t taskledger.tasks) returns boolean
language sql stable
return case when strpos(t.error::text, '"refused"') > 0
  then taskledger.readable(t.error) ? 'refused' else false end;

comment on function taskledger._is_refused is
  'Internal: whether a task failed because a rule or an approver refused its call.';

create or replace function taskledger._was_run_again(task_id uuid, waiter_id uuid) returns boolean
language plpgsql stable set enable_seqscan = off as $$
begin
  while not exists (select from taskledger.tasks r where r.retry_of = task_id) loop
    if waiter_id is null then
      return false;
    end if;
    task_id := waiter_id;
    waiter_id := (
      select t.parent_id from taskledger.tasks t where t.id = task_id and t.parent_step is not null);
  end loop;
  return true;
end $$;

comment on function taskledger._was_run_again is
  'Internal: whether a task, or an ancestor that waited for it, has been retried or resumed.';

-- A failed undo is in _stuck_undos, for longer than an hour.
create or replace function taskledger._is_unresolved(t taskledger.tasks) returns boolean
language sql stable
return (t.status = 'failed' or t.is_error) and t.undo_of is null and not taskledger._is_refused(t)
  and not taskledger._was_run_again(t.id, case when t.parent_step is not null then t.parent_id end);

comment on function taskledger._is_unresolved is
  'Internal: whether a task failed or returned an error result, and nobody has run it again.';
