create or replace view taskledger.schedule_overview as
select
  s.name,
  s.tool,
  s.owner,
  s.cron,
  s.time_zone,
  s.overlap,
  present.state,
  case when present.state = 'active' then s.next_at end as next_at,
  s.last_at,
  s.last_task_id,
  last.status as last_status,
  case
    when present.state = 'broken' then s.problem
    when present.state = 'retired' then 'no live process declares it'
    when present.state = 'paused' then null
    when s.next_at < now() - interval '10 seconds' then 'it is overdue: is any process running?'
    when exists (select from taskledger.tools p where p.name = s.tool and p.paused)
      then 'the tool is paused'
    when not exists (
      select from taskledger.workers w where s.tool = any (w.tools) and w.alive_until > now())
      then 'no live worker serves this tool'
    when s.skipped_at is not null then 'a time was skipped, since the last run had not finished'
    when last.is_error then 'its last run returned an error result'
  end as note,
  s.declared_in <> '{}' as declared,
  coalesce(last.is_error, false) as last_is_error
from taskledger.schedules s
left join taskledger.tasks last on last.id = s.last_task_id
cross join lateral (
  select case
    when s.problem is not null then 'broken'
    when taskledger._is_retired(s.declared_in) then 'retired'
    when s.paused then 'paused'
    else 'active'
  end as state
  offset 0
) as present;

comment on view taskledger.schedule_overview is
  'One readable row for each schedule.';
comment on column taskledger.schedule_overview.name is 'The name of the schedule.';
comment on column taskledger.schedule_overview.tool is 'The tool that it starts.';
comment on column taskledger.schedule_overview.owner is 'The owner of its tasks.';
comment on column taskledger.schedule_overview.cron is 'Five fields, or six with seconds first.';
comment on column taskledger.schedule_overview.time_zone is 'The zone in which cron is read.';
comment on column taskledger.schedule_overview.overlap is
  'What a time does while the last run is unfinished: skip or allow.';
comment on column taskledger.schedule_overview.last_at is 'The time of its last run.';
comment on column taskledger.schedule_overview.last_task_id is 'The task of its last run.';
comment on column taskledger.schedule_overview.state is 'active, paused, retired or broken.';
comment on column taskledger.schedule_overview.next_at is 'When it runs next, if it is active.';
comment on column taskledger.schedule_overview.last_status is
  'The status of its last run, while that task is kept.';
comment on column taskledger.schedule_overview.last_is_error is
  'Its last run returned an error result. The status of such a run is completed.';
comment on column taskledger.schedule_overview.note is 'Something that needs attention.';
comment on column taskledger.schedule_overview.declared is
  'True if it comes from code, and false if it was made at run time.';
