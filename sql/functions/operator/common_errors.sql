create or replace view taskledger.common_errors as
with trouble (tool, kind, message, finished_at) as (
  select t.tool, 'backing off', taskledger._trouble_of(t), null::timestamptz
  from taskledger.tasks t
  where t.wake_at is not null and taskledger._is_in_phase(t, 'backing off')
  union all
  select t.tool, 'diverged', taskledger._trouble_of(t), null
  from taskledger.divergences d join taskledger.tasks t on t.id = d.task_id
  where taskledger._is_in_phase(t, 'diverged')
  union all
  select t.tool, 'stuck undo', taskledger._trouble_of(t), null
  from taskledger._stuck_undos u join taskledger.tasks t using (id)
  union all
  select ended.* from taskledger.task_events e
  cross join lateral (
    select t.tool, case t.status when 'failed' then 'failed' else 'error result' end,
      taskledger._trouble_of(t), t.finished_at
    from taskledger.tasks t
    where t.id = e.task_id and t.finished_at >= taskledger._recent_since()
      and taskledger._is_unresolved(t)
    offset 0
  ) as ended
  -- An error result always has a message, so most successes need no look at their task.
  where e.at >= taskledger._recent_since()
    and (e.event = 'failed' or (e.event = 'completed' and e.message is not null))
),
-- Finding the cause is the slow part, so it is done once for each message.
worded as (
  select tool, kind, message collate "C" as message, count(*) as tasks, max(finished_at) as finished_at
  from trouble group by 1, 2, 3
)
select
  tool,
  kind,
  (case when count(*) = 1 then left(min(message), 200) else cause end) collate "default" as message,
  sum(tasks)::bigint as tasks,
  cause,
  max(finished_at) as last_finished_at
from (select *, taskledger._cause(message collate "default") as cause from worded offset 0) as caused
group by tool, kind, cause;

comment on view taskledger.common_errors is
  'By cause: the tasks that are backing off or have diverged, stuck undos, and the tasks that ended badly in the last hour and were not run again.';
comment on column taskledger.common_errors.tool is 'The name of the tool.';
comment on column taskledger.common_errors.kind is 'backing off, diverged, stuck undo, failed or error result.';
comment on column taskledger.common_errors.message is
  'The first 200 characters of the message if all have the same one, and otherwise the cause.';
comment on column taskledger.common_errors.tasks is 'How many tasks have it.';
comment on column taskledger.common_errors.cause is
  'The message, with … for its ids, numbers and other values. The filter `cause` takes it.';
comment on column taskledger.common_errors.last_finished_at is
  'For failures and error results, when the latest one ended.';
