create or replace function taskledger._copy_journal(from_id uuid, to_id uuid) returns void
language plpgsql as $$
declare
  -- A resumed parent may call its child in another way. An approval then counts as a plain answer,
  -- and so the approvers are asked again.
  same_call boolean := (
    select count(distinct (tool, arguments::text)) = 1 from taskledger.tasks
    where id in (from_id, to_id));
begin
  insert into taskledger.task_steps (
    task_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, approvers
  )
  select to_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, case when same_call then approvers end
  from taskledger.task_steps
  where task_id = from_id and not blamed and (state in ('done', 'timed_out') or kind = 'sleep')
    -- The handler never saw the outcome of such children, so it cannot have branched on it.
    and not (kind = 'children' and seq is null and request ->> 'mode' <> 'start');

  insert into taskledger.task_messages (task_id, sent_at, value)
  select to_id, sent_at, value from taskledger.task_messages where task_id = from_id order by id;

  perform taskledger._copy_files(from_id, to_id);

  if (select has_children from taskledger.tasks where id = from_id) then
    perform taskledger._cancel_children(from_id, null, wait => true);
    insert into taskledger.child_outcomes (task_id, child_id, index, name, status, failure, result)
    select to_id, child_id, index, name, status, failure, result
    from taskledger.child_outcomes where task_id = from_id;
    update taskledger.tasks set has_children = true where id = to_id;
  end if;
end $$;

comment on function taskledger._copy_journal is
  'Internal: gives a resumed task what the task before it had stored.';
