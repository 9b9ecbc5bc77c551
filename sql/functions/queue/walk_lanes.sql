-- Starts after the lane that was served last, and wraps around to the highest owner's lanes.
create or replace function taskledger._walk_lanes(
  tool text, limits jsonb, top_owner text, last_owner text, last_key text, wanted integer,
  skip_locked boolean
)
returns table (
  owner text, key text, priority integer, queued_at timestamptz, turn integer, room integer,
  rooms jsonb, retry_ms float8
)
language plpgsql as $$
declare
  above_all constant text := top_owner || 'z';
  wrapped boolean := false;
  running jsonb;
  all_full boolean;
  moved boolean;
  rates text[];
  waiting jsonb[];
begin
  turn := 0;
  room := wanted;
  if limits is not null then
    if not taskledger._lock_limits(limits) then
      -- Another worker is counting under this limit. That takes about 5 ms, so ask again then.
      return query select null, null, priority, queued_at, 0, 0, rooms, 5::float8;
      return;
    end if;
    running := taskledger._count_running(tool, limits);
  end if;

  owner := coalesce(last_owner, above_all);
  key := coalesce(last_key, '');
  while turn < wanted and all_full is not true loop
    select * into owner, key, priority, queued_at
    from taskledger._next_lane(tool, owner, key, skip_locked);
    if owner is null then
      exit when wrapped or last_owner is null;
      select true, above_all, '' into wrapped, owner, key;
      continue;
    end if;
    exit when wrapped and (owner, key) < (last_owner, last_key);

    if limits is not null then
      moved := taskledger._rekey(tool, limits, owner, key);
    end if;
    if moved is not null then
      -- Rows that are locked stay where they are, until the next poll.
      select 0, case when moved then 0 end into room, retry_ms;
    elsif limits is not null then
      select least(wanted, min(r.room)), jsonb_object_agg(r.bucket, r.room),
        -- A concurrency slot is freed when a task ends, so there is no time at which to retry.
        case when bool_and(r.room > 0 or r.retry_ms is not null) then max(r.retry_ms) end,
        bool_or(r.room <= 0 and r.by is null),
        array_agg(r.bucket order by r.retry_ms desc nulls last) filter (where r.rule ? 'rate')
      into room, rooms, retry_ms, all_full, rates
      from taskledger._rooms(limits, running, owner, key) as r;

      if room > 0 and rates is not null then
        -- A new task must not pass those that were set aside.
        perform taskledger._release_held(rates);
      elsif retry_ms >= 1000 and not all_full and coalesce(cardinality(waiting), 0) < 500 then
        waiting := waiting || jsonb_build_object('owner', owner, 'key', key, 'bucket', rates[1],
          'until', clock_timestamp() + taskledger._ms(retry_ms));
      end if;
    end if;
    turn := turn + (room > 0)::integer;
    return next;
  end loop;

  if waiting is not null then
    perform taskledger._set_aside(tool, limits, to_jsonb(waiting));
  end if;
end $$;

comment on function taskledger._walk_lanes is
  'Internal: one tool''s lanes that have room, in turn.';
