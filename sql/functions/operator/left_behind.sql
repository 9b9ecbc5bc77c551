-- The event of a lapse is the sweeper's, so the claim before it tells whose lease it was.
create or replace function taskledger.left_behind()
returns table (worker text, task_id uuid, tool text, fate text)
language sql stable rows 100 set enable_seqscan = off set jit = off as $$
  with gone as materialized (
    select w.id, w.alive_until - taskledger._ms(w.lease_ms) as seen_at
    from taskledger.workers w where w.alive_until <= now()
  ),
  lapse as materialized (
    select e.id, e.task_id, e.at from taskledger.task_events e
    where e.event = 'lease_lapsed' and e.at >= (select min(seen_at) from gone)
  ),
  abandoned (worker, task_id, claimed_since) as (
    select t.worker, t.id, false from taskledger.tasks t
    where t.worker is not null and t.worker in (select id from gone)
    union all
    select gone.id, lapse.task_id, claims.latest > lapse.id
    from lapse
    cross join lateral (
      select (array_agg(e.actor order by e.id desc) filter (where e.id < lapse.id))[1] as holder,
        max(e.id) as latest
      from taskledger.task_events e
      where e.task_id = lapse.task_id and e.event in ('started', 'resumed')
    ) as claims
    join gone on gone.id = claims.holder and lapse.at >= gone.seen_at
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
