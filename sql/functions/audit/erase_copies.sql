-- `holders` are the tasks that stay, and may have copies. Returns how many events it erased.
create or replace function taskledger._erase_copies(ids uuid[], holders uuid[], phrases text[])
returns integer
language plpgsql set jit = off as $$
declare
  gone constant text := 'It was erased';
  rewritten uuid[];
  finals bigint[];
  erased integer;
begin
  -- A worker locks a task before its steps, so this does too.
  perform from taskledger.tasks where id = any (holders) order by id for no key update;
  perform taskledger._count_edit(holders);

  -- A replay sees the child as failed, and a resume does not run it again.
  with outcome as (
    update taskledger.child_outcomes
    set result = null, failure = gone, latest_id = coalesce(latest_id, child_id), had_journal = true
    where task_id = any (holders) and child_id = any (ids)
    returning task_id, name
  )
  update taskledger.task_steps s set value = null
  where (s.task_id, s.name) in (select * from outcome) and s.kind = 'children'
    and json_typeof(s.value) = 'object';

  -- An error goes up through each ancestor that does not catch it.
  update taskledger.child_outcomes set failure = gone
  where task_id = any (holders) and child_id = any (holders) and taskledger._quotes(failure, phrases);

  update taskledger.task_steps
  set message = gone,
    value = '{"error":{"classes":["Error"],"name":"Error","message":"It was erased","properties":{}}}'
  where task_id = any (holders) and kind = 'failure'
    and taskledger._quotes(concat_ws(' ', message, value), phrases);

  update taskledger.task_logs set message = gone, fields = null, stack = null
  where task_id = any (holders) and taskledger._quotes(concat_ws(' ', message, fields, stack), phrases);

  rewritten := array(
    select id from taskledger.tasks
    where id = any (holders) and taskledger._quotes(taskledger.readable(error) ->> 'message', phrases));
  perform set_config('taskledger.erasing', 'on', true);
  update taskledger.tasks
  set status_message = case when taskledger._quotes(status_message, phrases) then gone else status_message end,
    last_error = case when taskledger._quotes(last_error, phrases) then gone else last_error end,
    error = case when id = any (rewritten) then '{"code":-32603,"message":"It was erased"}' else error end
  where id = any (holders)
    and (id = any (rewritten) or taskledger._quotes(concat_ws(' ', status_message, last_error), phrases));
  perform set_config('taskledger.erasing', '', true);
  -- The erased status message may have held other children's questions. A worker shows them again.
  insert into taskledger.follow_ups (task_id)
  select id from taskledger.tasks where id = any (holders) and asked_at is not null;

  finals := array(
    select id from taskledger.task_events where task_id = any (rewritten) and event = 'failed');
  erased := taskledger._erase_events(finals || array(
    select id from taskledger.task_events
    -- The message of a first event holds only the links that an erasure follows.
    where task_id = any (holders) and event <> 'created'
      and taskledger._quotes(concat_ws(' ', message, detail), phrases)));
  -- The old error could be guessed against the hash of the payload.
  perform taskledger._destroy_salts(array(select -id from unnest(finals) as id));
  return erased;
end $$;

comment on function taskledger._erase_copies is
  'Internal: erases the results, errors and questions of these tasks from the tasks that stay.';

revoke execute on function taskledger._erase_copies from public;
