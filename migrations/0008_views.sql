-- What an operator reads.

create view taskledger.task_overview as
select
  t.id,
  t.tool,
  t.owner,
  t.status,
  case
    when t.expires_at <= now() then 'expired'
    when t.finished_at is not null then 'finished'
    when t.worker is not null then 'running'
    when t.queued_at is not null then 'queued'
    when t.waiting_for = 'sleep' then 'sleeping'
    when t.waiting_for = 'answer' then 'waiting for an answer'
    when t.waiting_for = 'signal' then 'waiting for a signal'
    when t.wake_at is null then 'waiting for an outside worker'
    when t.failures > 0 then 'backing off'
    else 'scheduled'
  end as phase,
  case
    when t.queued_at is not null and not exists (
      select from taskledger.workers w where t.tool = any (w.tools) and w.alive_until > now())
      then 'no live worker serves this tool'
    when t.lease_until < now() then 'its worker has stopped renewing the lease'
    when t.is_error then 'the tool returned an error result'
  end as note,
  t.progress,
  t.total,
  t.status_message,
  t.attempt,
  t.worker,
  date_trunc('second', now() - t.created_at) as age,
  t.last_error,
  t.wake_at,
  t.created_at,
  t.finished_at,
  t.retry_of
from taskledger.tasks t;

create view taskledger.queue_stats as
with unfinished as (
  select
    tool,
    count(queued_at) as depth,
    count(worker) as running,
    count(*) filter (where queued_at is null and worker is null) as waiting,
    date_trunc('milliseconds', now() - min(queued_at)) as oldest_wait
  from taskledger.tasks
  where (finished_at is null and worker is null) or worker is not null -- an index for each
  group by tool
),
recent as (
  select
    tool,
    count(*) filter (where event = 'completed') as recent_completions,
    count(*) filter (where event = 'failed') as recent_failures
  from taskledger.task_events
  where at > now() - interval '1 hour' and event in ('completed', 'failed')
  group by tool
)
select
  tool,
  coalesce(depth, 0) as depth,
  coalesce(running, 0) as running,
  coalesce(waiting, 0) as waiting,
  oldest_wait,
  coalesce(recent_completions, 0) as recent_completions,
  coalesce(recent_failures, 0) as recent_failures,
  (select count(*) from taskledger.workers w
    where tool = any (w.tools) and w.alive_until > now()) as live_workers
from (select name as tool from taskledger.tools) as known
full join unfinished using (tool)
full join recent using (tool);

create function taskledger.history(id uuid)
returns table (
  at timestamptz, event text, status text, attempt integer, actor text, db_user text,
  message text, detail json
)
language sql stable as $$
  select e.at, e.event, e.status, e.attempt, e.actor, e.db_user, e.message, e.detail
  from taskledger.task_events e
  where e.task_id = history.id
  order by e.id
$$;
