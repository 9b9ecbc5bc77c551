-- A function, since a subquery would be costed for every event, and set off a slow JIT compilation.
create or replace function taskledger._ended_in_error(task_id uuid) returns boolean
language sql stable
return (select t.is_error from taskledger.tasks t where t.id = task_id);

comment on function taskledger._ended_in_error is
  'Internal: whether a task returned an error result.';

create or replace function taskledger._was_refused(task_id uuid) returns boolean
language plpgsql stable as $$
begin
  return exists (select from taskledger.tasks t where t.id = task_id and taskledger._is_refused(t));
end $$;

comment on function taskledger._was_refused is
  'Internal: _is_refused, by the task''s id.';

create or replace function taskledger._finished_before(task_id uuid, at timestamptz) returns boolean
language sql stable
return exists (select from taskledger.tasks t where t.id = task_id and t.finished_at < at);

comment on function taskledger._finished_before is
  'Internal: whether a task finished before a time.';

-- A whole minute, so that a link to the tasks of this hour stays the same between refreshes.
create or replace function taskledger._recent_since() returns timestamptz
language sql stable as $$
  select date_bin('1 minute', now(), 'epoch') - interval '1 hour'
$$;

comment on function taskledger._recent_since is 'Internal: when "the last hour" began.';

create or replace view taskledger._recent_outcomes as
select
  e.tool,
  e.at,
  case
    when e.event = 'failed' then 'failed'
    -- An error result always has a message, so most events need no look at their task.
    when e.message is not null and taskledger._ended_in_error(e.task_id) then 'error result'
    else 'succeeded'
  end as outcome,
  e.message,
  e.task_id
from taskledger.task_events e
where e.at >= taskledger._recent_since() and e.event in ('completed', 'failed')
  -- Lists go by finished_at, which is the start of the transaction, and so a little before the event.
  and (e.at >= taskledger._recent_since() + interval '1 minute'
    or not taskledger._finished_before(e.task_id, taskledger._recent_since()))
  and (e.event = 'completed' or not taskledger._was_refused(e.task_id));

comment on view taskledger._recent_outcomes is
  'Internal: the tasks that completed or failed in the last hour, without the refused calls.';
comment on column taskledger._recent_outcomes.tool is 'The name of the tool.';
comment on column taskledger._recent_outcomes.at is 'When the task ended.';
comment on column taskledger._recent_outcomes.outcome is 'succeeded, error result or failed.';
comment on column taskledger._recent_outcomes.message is 'Its status message.';
comment on column taskledger._recent_outcomes.task_id is 'The task, which may have been removed.';
