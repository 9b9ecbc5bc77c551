create or replace view taskledger.hook_overview as
select h.name, h.event, h.tool, h.owner, h.last_at, h.last_task_id, last.status as last_status,
  case
    when h.alive_until <= now() then 'no live process declares it'
    when exists (select from taskledger.tools p where p.name = h.tool and p.paused)
      then 'the tool is paused'
    when not exists (
      select from taskledger.workers w where h.tool = any (w.tools) and w.alive_until > now())
      then 'no live worker serves this tool'
    when last.status = 'failed' or last.is_error then concat('its last task failed: ', last.status_message)
    when h.gap_at > now() - interval '7 days' then 'history was pruned before the hook had read it'
    when h.base_url is null then 'its links are only paths: set TASKLEDGER_PUBLIC_URL'
  end as note
from taskledger.hooks h
left join lateral (
  select t.status, t.is_error, t.status_message from taskledger.tasks t where t.id = h.last_task_id
) as last on true
-- A hook that a reload dropped, or that nobody has renewed for a week, is no longer in the code.
where h.alive_until >= now() - interval '7 days';

comment on view taskledger.hook_overview is 'One readable row for each hook.';
comment on column taskledger.hook_overview.name is 'The name of the hook.';
comment on column taskledger.hook_overview.event is 'The event for which it starts a task.';
comment on column taskledger.hook_overview.tool is 'The tool that it starts.';
comment on column taskledger.hook_overview.owner is 'The owner of its tasks.';
comment on column taskledger.hook_overview.last_at is 'When it last started a task.';
comment on column taskledger.hook_overview.last_task_id is 'That task.';
comment on column taskledger.hook_overview.last_status is 'Its status, while it is kept.';
comment on column taskledger.hook_overview.note is 'Something that needs attention.';
