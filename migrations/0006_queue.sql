-- What a worker does to many tasks at once: claim, renew, report progress, finish.

-- A lane is the queued tasks of one tool and one owner. Owners take turns within each tool,
-- starting behind the one served last. Each lane costs an index probe, however deep it is.
create function taskledger._lanes(tools text[], rooms integer[], served_last text[])
returns table (tool text, owner text, share integer)
language sql stable as $$
  with recursive lane (tool, room, origin, first_owner, owner, turn) as (
    select s.tool, s.room, s.origin, null::text, s.origin, 0
    from unnest(tools, rooms, served_last) as s (tool, room, origin)
    union all
    select lane.tool, lane.room, lane.origin, coalesce(lane.first_owner, next.owner), next.owner,
      lane.turn + 1
    from lane cross join lateral (
      (select t.owner from taskledger.tasks t
        where t.tool = lane.tool and t.queued_at is not null and not t.suspect
          and t.owner > lane.owner
        order by t.owner limit 1)
      union all
      (select t.owner from taskledger.tasks t
        where t.tool = lane.tool and t.queued_at is not null and not t.suspect
        order by t.owner limit 1)
      limit 1
    ) as next
    where lane.turn < lane.room
      and (lane.turn = 0 or lane.owner <> lane.origin)
      and next.owner is distinct from lane.first_owner
  )
  select tool, owner, ((room - turn) / count(*) over (partition by tool) + 1)::integer
  from lane
  where turn > 0
$$;

create function taskledger._claim(
  worker_id text, token integer, lease_ms integer, wanted integer,
  tool_names text[], served_last text[], last_owner text, take_suspect boolean
)
returns table (
  id uuid, tool text, owner text, scopes text[], arguments json, attempt integer,
  suspect boolean, waited_ms float8
)
language plpgsql as $$
declare
  rooms integer[] := array_fill(wanted, array[cardinality(tool_names)]);
  capped record;
  room integer;
  lone record;
  lane_tools text[];
  lane_owners text[];
  shares integer[];
begin
  -- Other workers' claims are invisible until they commit, so a cap is counted under a lock.
  for capped in
    select c.name, c.concurrency from taskledger.tools c
    where c.name = any (tool_names) and c.concurrency is not null
    order by c.name
  loop
    perform pg_advisory_xact_lock(hashtextextended('taskledger tool ' || capped.name, 0));
    select least(wanted, capped.concurrency - count(*)) into room
    from taskledger.tasks t where t.tool = capped.name and t.worker is not null;
    rooms[array_position(tool_names, capped.name)] := room;
  end loop;

  select t.ctid, t.queued_at, array_position(tool_names, t.tool) as place into lone
  from taskledger.tasks t
  where take_suspect and t.queued_at is not null and t.suspect
    and rooms[array_position(tool_names, t.tool)] > 0
  order by t.queued_at
  limit 1
  for no key update skip locked;
  if found then
    wanted := wanted - 1;
    rooms[lone.place] := rooms[lone.place] - 1;
  end if;

  select array_agg(l.tool), array_agg(l.owner), array_agg(least(l.share, wanted))
  into lane_tools, lane_owners, shares
  from taskledger._lanes(tool_names, rooms, served_last) as l;
  if shares is null and lone.ctid is null then
    return;
  end if;

  -- Lanes compete: each owner's first task goes before any owner's second.
  if cardinality(shares) > 1 then
    select array_agg(l.tool), array_agg(l.owner), array_agg(l.share)
    into lane_tools, lane_owners, shares
    from (
      select best.tool, best.owner, count(*)::integer as share
      from (
        select l.tool, l.owner
        from unnest(lane_tools, lane_owners, shares) as l (tool, owner, share)
        cross join lateral (
          select t.priority, t.queued_at from taskledger.tasks t
          where t.tool = l.tool and t.owner = l.owner and t.queued_at is not null and not t.suspect
          order by t.priority desc, t.queued_at
          limit l.share
        ) as head
        order by
          row_number() over (partition by l.owner order by head.priority desc, head.queued_at),
          l.owner <= last_owner, l.owner
        limit wanted
      ) as best
      group by best.tool, best.owner
      order by best.owner <= last_owner, best.owner
    ) as l;
  end if;

  perform set_config('taskledger.actor', worker_id, true);
  return query
  -- Materialized, or the planner may run the locking query again and claim more than it should.
  with picked as materialized (
    select lone.ctid as ctid, lone.queued_at as queued_at where lone.ctid is not null
    union all
    select head.ctid, head.queued_at
    from unnest(lane_tools, lane_owners, shares) as l (tool, owner, share)
    cross join lateral (
      select t.ctid, t.queued_at from taskledger.tasks t
      where t.tool = l.tool and t.owner = l.owner and t.queued_at is not null and not t.suspect
      order by t.priority desc, t.queued_at
      limit l.share
      for no key update skip locked
    ) as head
  )
  update taskledger.tasks t
  set worker = worker_id, lease_token = token, lease_until = now() + taskledger._ms(lease_ms),
    attempt = t.failures + 1, queued_at = null, waiting_for = null, updated_at = now()
  from picked
  where t.ctid = picked.ctid
  returning t.id, t.tool, t.owner, t.scopes, t.arguments, t.attempt, t.suspect,
    date_part('epoch', now() - picked.queued_at) * 1000;
end $$;

-- The batches below skip a locked row, so that one open transaction holds up one task and no two
-- batches deadlock. The worker sends a skipped row again.
create function taskledger._lock_held(id uuid, worker_id text, token integer)
returns table (row_id tid)
language sql stable as $$
  select t.ctid from taskledger.tasks t
  where t.id = _lock_held.id and taskledger._holds(t.worker, t.lease_token, worker_id, token)
  for no key update skip locked
$$;

-- Returns the places, in the arrays given, of the leases that this worker no longer holds.
create function taskledger._lost_leases(worker_id text, ids uuid[], tokens integer[])
returns integer[]
language plpgsql as $$
begin
  return array(
    select held.n from unnest(ids, tokens) with ordinality as held (id, token, n)
    where (
      select taskledger._holds(t.worker, t.lease_token, worker_id, held.token)
      from taskledger.tasks t where t.id = held.id
    ) is not true);
end $$;

create function taskledger._renew(worker_id text, ids uuid[], tokens integer[], lease_ms integer)
returns setof integer
language plpgsql as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens) with ordinality as a (id, token, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set lease_until = now() + taskledger._ms(lease_ms)
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

create function taskledger._report_progress(
  worker_id text, ids uuid[], tokens integer[], progresses float8[], totals float8[], messages text[]
) returns setof integer
language plpgsql as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens, progresses, totals, messages)
        with ordinality as a (id, token, progress, total, message, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set progress = held.progress, total = held.total, progress_at = now(), updated_at = now(),
    status_message = case t.status when 'working' then held.message else t.status_message end
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

-- Writes the whole finished row itself, which spares each task a call of the guard trigger.
create function taskledger._complete_attempts(
  worker_id text, ids uuid[], tokens integer[], results text[], tool_errors text[]
) returns integer[]
language plpgsql as $$
declare
  saved integer[];
begin
  perform set_config('taskledger.actor', worker_id, true);
  with held as materialized (
    select * from unnest(ids, tokens, results, tool_errors)
        with ordinality as a (id, token, result, tool_error, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  ),
  done as (
    update taskledger.tasks t
    set status = 'completed', result = held.result::json,
      is_error = held.tool_error is not null, status_message = held.tool_error,
      last_error = coalesce(held.tool_error, t.last_error),
      worker = null, lease_token = null, lease_until = null,
      updated_at = now(), finished_at = now(), expires_at = now() + taskledger._ms(t.ttl_ms)
    from held where t.ctid = held.row_id
    returning held.n
  )
  select coalesce(array_agg(n), '{}') into saved from done;
  return saved;
end $$;

-- A throw and a lapsed lease both end here. Returns whether the task will be tried again.
create function taskledger._use_up_attempt(
  id uuid, message text, error json, retryable boolean, lapsed boolean
) returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  policy record;
  attempts_left integer;
begin
  select * into policy from taskledger._policy(task.tool);
  attempts_left := case when retryable then policy.max_attempts - task.failures - 1 else 0 end;

  if lapsed or attempts_left > 0 then
    update taskledger.tasks t
    set failures = t.failures + 1, lapses = t.lapses + lapsed::integer, last_error = message,
      status_message = case t.status
        when 'working' then format('Attempt %s failed: %s', t.attempt, message)
        else t.status_message
      end,
      worker = null, lease_token = null, lease_until = null, updated_at = now(),
      -- One of the tasks on a dead worker may have killed it. Once that looks likely, or another
      -- death would be the end of this task, it is kept apart from the other suspects.
      suspect = lapsed and (t.lapses > 0 or attempts_left = 1),
      queued_at = case when lapsed then t.created_at end,
      wake_at = case when not lapsed then now() + taskledger._ms(
        least(policy.backoff_ms * 2 ^ least(t.failures, 30), greatest(policy.backoff_ms, 3600000))
        * (1 + random() / 4)) end
    where t.id = task.id;
  end if;
  if attempts_left <= 0 then
    update taskledger.tasks t
    set status = 'failed', status_message = message, error = _use_up_attempt.error,
      failures = task.failures + 1
    where t.id = task.id;
  end if;
  return attempts_left > 0;
end $$;

-- Returns null when the lease is lost.
create function taskledger._fail_attempt(
  id uuid, worker text, token integer, message text, error json, retryable boolean
) returns boolean
language sql
return case when taskledger._lock_attempt(id, worker, token)
  then taskledger._use_up_attempt(id, message, error, retryable, false)
end;

-- A queue swings from empty to huge faster than its statistics do. These functions are planned
-- once, and only along their indexes.
do $$
declare
  name text;
begin
  foreach name in array
    array['_claim', '_lost_leases', '_renew', '_report_progress', '_complete_attempts']
  loop
    execute format(
      'alter function taskledger.%I
        set plan_cache_mode = force_generic_plan set jit = off
        set enable_seqscan = off set enable_bitmapscan = off', name);
  end loop;
end $$;
