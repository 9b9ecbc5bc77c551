create or replace view taskledger.queue_stats as
with unfinished as (
  select
    tool,
    count(queued_at) as depth,
    count(worker) as running,
    count(*) filter (where queued_at is null and worker is null) as waiting,
    count(*) filter (where wake_at is not null and taskledger._phase(t) = 'backing off')
      as backing_off,
    count(*) filter (where waiting_for = 'diverged') as diverged,
    date_trunc('milliseconds', now() - min(taskledger._ready_since(queued_at, updated_at)))
      as oldest_wait
  from taskledger.tasks t
  where (finished_at is null and worker is null) or worker is not null -- an index for each
  group by tool
),
recent as (
  select
    tool,
    count(*) filter (where outcome <> 'failed') as recent_completions,
    count(*) filter (where outcome = 'failed') as recent_failures,
    count(*) filter (where outcome = 'error result') as recent_error_results
  from taskledger._recent_outcomes
  group by tool
),
-- Read in a subquery, so that only those who select its column pay for it.
commonest as materialized (
  select distinct on (tool) tool, message from taskledger.common_errors
  order by tool, tasks desc, message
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
    where tool = any (w.tools) and w.alive_until > now()) as live_workers,
  coalesce(backing_off, 0) as backing_off,
  coalesce(recent_error_results, 0) as recent_error_results,
  (select c.message from commonest c (name, message) where c.name = tool) as commonest_error,
  coalesce(diverged, 0) as diverged,
  coalesce(stuck.undos, 0) as stuck_undos
from (select name as tool from taskledger.tools) as known
full join unfinished using (tool)
full join recent using (tool)
left join (select tool, count(*) as undos from taskledger._stuck_undos group by tool) as stuck
  using (tool);

comment on view taskledger.queue_stats is 'Each tool''s queue.';
comment on column taskledger.queue_stats.tool is 'The name of the tool.';
comment on column taskledger.queue_stats.depth is 'Tasks that are ready and have no worker yet.';
comment on column taskledger.queue_stats.running is 'Tasks that a worker holds.';
comment on column taskledger.queue_stats.waiting is
  'Tasks that wait for a time, an answer, a signal or an outside worker.';
comment on column taskledger.queue_stats.oldest_wait is
  'How long the oldest ready task has waited.';
comment on column taskledger.queue_stats.recent_completions is 'Tasks completed in the last hour.';
comment on column taskledger.queue_stats.recent_failures is 'Tasks failed in the last hour.';
comment on column taskledger.queue_stats.live_workers is 'Workers that serve the tool now.';
comment on column taskledger.queue_stats.backing_off is
  'Of those that wait, the tasks that pause before another try.';
comment on column taskledger.queue_stats.recent_error_results is
  'Of those completed in the last hour, the tasks whose result is an error.';
comment on column taskledger.queue_stats.diverged is
  'Of those that wait, the tasks whose code no longer fits their journals.';
comment on column taskledger.queue_stats.commonest_error is
  'The tool''s commonest message in common_errors.';
comment on column taskledger.queue_stats.stuck_undos is
  'Undos that have failed and wait for an operator, have waited a minute for earlier work, or have not ended in an hour.';
