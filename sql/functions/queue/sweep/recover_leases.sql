-- A dead worker's leases run out at different times. They are recovered together, when the last
-- has, so that each task knows whether it shared the lapse. `spared` names workers known to live.
create or replace function taskledger._recover_leases(batch_size integer, spared text[])
returns table (id uuid, tool text, attempt integer, retrying boolean)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  holder record;
begin
  perform taskledger._act_as('sweeper');
  for holder in
    select h.*, w.alive_until - taskledger._ms(w.lease_ms) as seen_at
    from (
      select t.worker, count(*) as held, min(t.lease_until) as first_lapse,
        max(t.lease_until) as last_lapse, max(t.lease_token) filter (where t.suspect) as last_suspect
      from taskledger.tasks t
      where t.worker is not null and t.worker <> all (spared)
      group by t.worker
    ) as h
    left join taskledger.workers w on w.id = h.worker
    where h.first_lapse < now()
  loop
    continue when not taskledger._lapse_counts(holder.worker);
    continue when holder.last_lapse >= now() and holder.seen_at <= holder.first_lapse;
    for id, tool, attempt in
      select t.id, t.tool, t.attempt from taskledger.tasks t
      where t.worker is not null and (t.worker = holder.worker) is true and t.lease_until < now()
      -- Never leave just one task for the next batch: it would seem to have been alone on its
      -- worker.
      limit batch_size + (holder.held = batch_size + 1)::integer
      for no key update skip locked
    loop
      retrying := taskledger._record_lapse(id, holder.held > 1, holder.last_suspect);
      return next;
    end loop;
  end loop;
  delete from taskledger.workers w where w.id in (
    select gone.id from taskledger.workers gone
    -- Without its row, a worker that comes back from a long outage would seem to be new.
    where gone.alive_until < now() - interval '1 hour' and taskledger._lapse_counts(gone.id)
    for update skip locked);
end $$;

comment on function taskledger._recover_leases(integer, text[]) is
  'Internal: takes tasks back from dead workers.';
