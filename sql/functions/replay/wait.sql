-- `kinds` and `names` are all the open waits, and `opened` describes the new ones. Those that have
-- settled get a `seq`, from next_seq on. Returns {settled, parked, nextMs}, or null if the lease is
-- lost or the row is locked.
create or replace function taskledger._wait(
  id uuid, worker text, token integer, kinds text[], names text[], opened json, withdrawn json,
  next_seq integer, park boolean
) returns json
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  settled json;
  pending record;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return null;
  end if;
  if json_array_length(withdrawn) > 0 then
    perform taskledger._withdraw(id, withdrawn);
  end if;
  for pending in
    select s.* from unnest(kinds, names) as w (kind, name)
    cross join lateral (
      select s.kind, s.name, s.wake_at from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.state = 'waiting'
        and (s.wake_at <= now() or s.key is not null)
      offset 0
    ) as s
  loop
    if pending.wake_at <= now() then
      perform taskledger._time_out(id, pending.kind, pending.name);
    else
      -- No other wait may be put before a signal that was sent earlier, and is not yet delivered.
      perform taskledger._take_key(id, pending.name);
    end if;
  end loop;
  -- A write of no rows still costs as much as several reads, for its triggers.
  if json_array_length(opened) > 0 then
    perform taskledger._open_waits(id, opened);
  end if;

  -- If some have a seq already, the reply to an earlier call was lost.
  if (
    select bool_or(w.state <> 'waiting' or w.kind = 'message') and bool_or(w.seq >= next_seq) is not true
    from taskledger._waits(id, kinds, names) w
  ) then
    perform taskledger._put_in_order(id, kinds, names, next_seq);
  end if;
  select json_agg(e order by e.seq) into settled
  from taskledger._waits(id, kinds, names) w
  cross join lateral taskledger._entry(id, w.kind, w.name) e
  where w.seq >= next_seq or w.state = 'again';

  park := park and settled is null;
  if park then
    -- The present code has called these, so later runs must too.
    update taskledger.task_steps s set optional = false, call_seq = least(s.call_seq, next_seq)
    from unnest(kinds, names) as w (kind, name)
    where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.optional;
    perform taskledger._park_on(id, kinds, names);
  elsif 'question' = any (kinds) or json_array_length(withdrawn) > 0 then
    perform taskledger._show_questions(id);
  end if;
  return json_build_object('settled', coalesce(settled, '[]'), 'parked', park, 'nextMs', (
    select date_part('epoch', min(w.wake_at) - clock_timestamp()) * 1000
    from taskledger._waits(id, kinds, names) w where w.state = 'waiting'));
end $$;

comment on function taskledger._wait is
  'Internal: opens a run''s waits, and returns those that have settled or parks the task.';
