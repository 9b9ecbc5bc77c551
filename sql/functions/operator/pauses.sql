create or replace view taskledger.pauses as
select p.kind, p.name, e.actor as paused_by, e.at as paused_at
from (
  select 'tool' as kind, name from taskledger.tools where paused
  union all
  select 'schedule', name from taskledger.schedules where paused
) as p
left join (
  select distinct on (1, 2)
    case when detail -> 'tool' is null then 'schedule' else 'tool' end as kind,
    message as name, event, actor, at
  from taskledger.task_events
  where task_id is null and event in ('paused', 'unpaused')
  order by 1, 2, id desc
) as e on (e.kind, e.name, e.event) = (p.kind, p.name, 'paused');

comment on view taskledger.pauses is
  'The tools and schedules that are paused.';
comment on column taskledger.pauses.kind is 'tool or schedule.';
comment on column taskledger.pauses.name is 'Its name.';
comment on column taskledger.pauses.paused_by is
  'Who paused it, unless that event was pruned or erased.';
comment on column taskledger.pauses.paused_at is
  'When it was paused, unless that event was pruned or erased.';
