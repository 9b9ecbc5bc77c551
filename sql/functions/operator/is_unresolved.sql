-- The text is searched first, since parsing every error would take much longer.
create or replace function taskledger._is_refused(t taskledger.tasks) returns boolean
language sql stable
return case when strpos(t.error::text, '"refused"') > 0
  then taskledger.readable(t.error) ? 'refused' else false end;

comment on function taskledger._is_refused is
  'Internal: whether a task failed because a rule or an approver refused its call.';

create or replace function taskledger._was_run_again(task_id uuid, waiter_id uuid) returns boolean
language plpgsql stable set enable_seqscan = off as $$
declare
  -- A resume below has kept the failure, so only a retry from the start runs it again.
  is_kept boolean := false;
begin
  if exists (select from taskledger.tasks r where r.retry_of = task_id) then
    return true;
  end if;
  while waiter_id is not null loop
    if exists (select from taskledger.tasks r where r.retry_of = waiter_id) then
      if exists (
        select from taskledger.tasks r, taskledger.tasks c
        where r.retry_of = waiter_id and c.id = task_id and (r.origin_id is null or not is_kept and (
          select true from taskledger._kept_children(r.id) k
          where (k.name, k.index, k.id) = (c.parent_step, c.parent_index, c.id)) is null)
      ) then
        return true;
      end if;
      is_kept := true;
    end if;
    task_id := waiter_id;
    waiter_id := (
      select t.parent_id from taskledger.tasks t where t.id = task_id and t.parent_step is not null);
  end loop;
  return false;
end $$;

comment on function taskledger._was_run_again is
  'Internal: whether a task has been retried or resumed, by itself or with an ancestor that waited for it.';

-- Failed undos are left out, since _stuck_undos lists them with no limit of an hour.
create or replace function taskledger._is_unresolved(t taskledger.tasks) returns boolean
language sql stable
return (t.status = 'failed' or t.is_error) and t.undo_of is null and not taskledger._is_refused(t)
  and not taskledger._was_run_again(t.id, case when t.parent_step is not null then t.parent_id end);

comment on function taskledger._is_unresolved is
  'Internal: whether a task failed or returned an error result, and nobody has run it again.';
