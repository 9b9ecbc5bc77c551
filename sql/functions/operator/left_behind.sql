-- A dead worker loses a task when its lease lapses, or when someone else ends the task first. That
-- event does not name the worker, so the worker is read from the claim before it.
create or replace function taskledger.left_behind()
returns table (worker text, task_id uuid, tool text, fate text)
language sql stable rows 100 set enable_seqscan = off set jit = off as $$
  with gone as materialized (
    select w.id, w.alive_until - taskledger._ms(w.lease_ms) as seen_at, w.alive_until
    from taskledger.workers w where w.alive_until <= now()
  ),
  loss as materialized (
    select e.id, e.task_id, e.at from taskledger.task_events e
    where e.at >= (select min(seen_at) from gone) and (e.event = 'lease_lapsed'
      or (e.event = 'cancelled' and e.attempt > 0)
      -- Nearly all of these are a worker's own, and are ruled out without a look at their tasks.
      or (e.event in ('completed', 'failed') and e.actor not in (select id from taskledger.workers)
        and exists (select from gone where e.at between seen_at and alive_until + interval '1 minute')))
  ),
  abandoned (worker, task_id, claimed_since) as (
    select t.worker, t.id, false from taskledger.tasks t
    where t.worker is not null and t.worker in (select id from gone)
    union all
    select gone.id, loss.task_id, claims.latest > loss.id
    from loss
    cross join lateral (
      select max(e.id) filter (where is_claim) as latest,
        (array_agg(case when is_claim then e.actor end order by e.id desc) filter (where e.id < loss.id))[1] as holder
      from taskledger.task_events e, lateral (select e.event in ('started', 'resumed')) as kind (is_claim)
      where e.task_id = loss.task_id
        and (is_claim or e.event in ('waiting', 'released', 'diverged', 'retrying', 'lease_lapsed'))
    ) as claims
    join gone on gone.id = claims.holder and loss.at >= gone.seen_at
  )
  select distinct on (a.worker, a.task_id) a.worker, t.id, t.tool,
    case
      when t.worker = a.worker then 'held'
      when t.status = 'failed' or t.is_error then 'failed'
      when t.status = 'completed' then 'succeeded'
      when t.status = 'cancelled' then 'cancelled'
      when a.claimed_since then 'taken over'
      else 'queued'
    end
  from abandoned a
  cross join lateral (select * from taskledger.tasks where id = a.task_id offset 0) as t
$$;

comment on function taskledger.left_behind is
  'The tasks that each dead worker held when it was last seen. Their fate is held (the lease has yet to be recovered), queued, taken over (and unfinished), succeeded, failed or cancelled.';
