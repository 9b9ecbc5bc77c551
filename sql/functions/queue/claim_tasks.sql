-- `turns` maps a tool to the owner and limit key that this worker served last. `marks` goes from one
-- claim to the next, and says where each lane was left. `retry_ms` says how soon a limit may let
-- another task start. Arguments over `inline_bytes` are left out, and the worker reads them later.
-- `fitting` are diverged tasks that the worker's code fits.
create or replace function taskledger._claim_tasks(
  worker_id text, token integer, lease_ms integer, wanted integer, tool_names text[],
  turns jsonb, last_owner text, inout marks jsonb, inline_bytes integer, fitting uuid[],
  out tasks json, out retry_ms float8
)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  lanes jsonb;
  picked tid[];
  ready timestamptz[];
  limited boolean;
  blocked boolean;
  instead tid[];
  instead_ready timestamptz[];
  taken integer;
begin
  perform taskledger._act_as(worker_id);

  -- A second pass is made only if the first found a lane whose rows were all locked.
  for pass in 1 .. 2 loop
    select jsonb_agg(l) filter (where l.share > 0), min(l.retry_ms), bool_or(l.rooms is not null)
    into lanes, retry_ms, limited
    from (
      select o.*, name, taskledger._lane_start(marks, name, o.queued_at) as start
      from taskledger._open_lanes(tool_names, turns, wanted, pass = 2) as o,
        concat_ws(' ', o.tool, o.owner, o.key, o.priority) as name
    ) as l;
    exit when lanes is null;
    if jsonb_array_length(lanes) > 1 then
      lanes := taskledger._share_out(lanes, wanted, last_owner);
    end if;
    select * into picked, ready, marks, blocked from taskledger._pick_from_lanes(lanes);
    exit when not blocked;
  end loop;

  -- A suspect is claimed first, and alone. This check comes last, or a sweep that commits during
  -- the claim could hand over the other tasks of the dead worker without the suspect.
  if exists (select from taskledger.tasks t where t.queued_at is not null and t.suspect) then
    select * into instead, instead_ready from taskledger._pick_from_suspects(tool_names);
  end if;
  if instead is null and fitting is not null then
    select * into instead, instead_ready from taskledger._pick_from_diverged(fitting, wanted);
  end if;
  if instead is not null then
    picked := instead;
    ready := instead_ready;
    marks := null;
    limited := true;
  end if;

  if limited then
    perform taskledger._charge_rates(picked);
  end if;
  if picked is null then
    tasks := '[]';
    return;
  end if;
  with claimed as (
    update taskledger.tasks t
    set worker = worker_id, lease_token = token, lease_until = now() + taskledger._ms(lease_ms),
      attempt = t.failures + 1, runs = t.runs + 1, queued_at = null, waiting_for = null,
      updated_at = now()
    from unnest(picked, ready) as chosen (row_id, ready_since)
    where t.ctid = chosen.row_id
      and (t.root_id is null or not taskledger._is_abandoned(t.parent_id, t.parent_step))
    returning t.id, t.tool, t.owner, t.scopes, t.attempt, t.runs,
      case when octet_length(t.arguments::text) <= inline_bytes then t.arguments::text end as arguments,
      date_part('epoch', now() - chosen.ready_since) * 1000 as "waitedMs",
      -- Most tasks have none of these fields, and pay nothing for them.
      case when t.suspect or t.limit_key <> '' or octet_length(t.arguments::text) > inline_bytes
        or num_nonnulls(t.origin_id, t.root_id, t.scheduled_at, t.traceparent, t.undo_of, t.edits) > 0
      then json_strip_nulls(json_build_object(
        'failedTrials', case when t.suspect then greatest(-taskledger._strikes_left(t.id), 0) end,
        'limitKey', t.limit_key, 'argumentBytes', octet_length(t.arguments::text),
        'originId', t.origin_id, 'rootId', t.root_id, 'traceparent', t.traceparent,
        'undoOf', t.undo_of, 'undoWaits', t.undo_waits, 'edits', t.edits,
        'scheduledAt', date_part('epoch', t.scheduled_at) * 1000))
      end as extra
  )
  select coalesce(json_agg(claimed), '[]'), count(*) into tasks, taken from claimed;
  if taken < cardinality(picked) then
    perform taskledger._cancel_abandoned(array(
      select t.id from unnest(picked) as row_id join taskledger.tasks t on t.ctid = row_id
      where t.worker is null));
    retry_ms := 0;
  end if;
end $$;

comment on function taskledger._claim_tasks(
  text, integer, integer, integer, text[], jsonb, text, jsonb, integer, uuid[]
) is
  'Internal: leases a batch of tasks to a worker.';
