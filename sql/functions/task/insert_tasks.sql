-- Payloads travel as JSON text inside a string, since json_to_recordset rejects some JSON.
-- With a `parent`, they are its children, and inherit what they leave out.
-- A start that could join a task is left out, unless _join_or_insert has given it its keys.
create or replace function taskledger._insert_tasks(
  requests json, hint boolean default false, parent taskledger.tasks default null
) returns setof taskledger.tasks
language plpgsql set plan_cache_mode = force_generic_plan as $$
declare
  child taskledger.tasks;
begin
  if hint then
    perform taskledger._hint('queued');
  end if;
  return query
  insert into taskledger.tasks (
    id, owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
    queued_at, wake_at, waiting_for, idempotency_key, retry_of, created_by, limit_key, origin_id,
    hook_for, parent_id, parent_step, parent_index, root_id, depth, alert_for, schedule, scheduled_at,
    traceparent, sent_key, unique_key, deadline_credit, tree_id, started_by
  )
  select
    coalesce(r.id, taskledger._new_id()), coalesce(r.owner, parent.owner),
    coalesce(r.scopes, parent.scopes, '{}'), r.tool, r.arguments::json,
    coalesce(r.priority, policy.priority),
    -- 24 days is about the longest delay that a JavaScript client's timer can hold.
    least(greatest(coalesce(r."ttlMs", policy.ttl_ms), 1000), 24 * 86400000),
    coalesce(r."pollIntervalMs", policy.poll_interval_ms),
    least(greatest(now(), r."runAt") + taskledger._ms(policy.deadline_ms),
      case when r.step is not null and parent.deadline_credit is null
        then parent.deadline_at end),
    case when r.external or r."awaitsTurn" or r."runAt" > now() then null else now() end,
    case when r."runAt" > now() then r."runAt" end,
    case when r.external then 'outside' when r."awaitsTurn" then 'turn' end,
    r."idempotencyKey", r."retryOf", coalesce(r.actor, parent.worker),
    case when tool.limits is null then ''
      else taskledger._limit_key(tool.limits::jsonb, r.arguments::json) end,
    r."originId",
    case when r."submittedIn" is null then r."hookFor"
      when taskledger._works_for_hook(r."submittedIn") then r."submittedIn" end,
    parent.id, r.step, r.index,
    case when r.step is not null then coalesce(parent.root_id, parent.id) end,
    case when parent.id is not null then coalesce(parent.depth, 0) + 1 end,
    coalesce(r."alertFor", parent.alert_for), r.schedule, r."scheduledAt", r.traceparent,
    r.keys[1], r.keys[2],
    -- A deadline that was cut to the parent's fixed deadline is fixed too.
    case when tool.deadline_ms is null and (r.step is null or parent.deadline_credit is not null
        or parent.deadline_at > now() + taskledger._ms(policy.deadline_ms))
      then -taskledger._time_paused(tool.paused_seconds, tool.paused_at) end,
    parent.tree_id,
    case when num_nonnulls(r.schedule, r."retryOf", r."alertFor") = 0 then parent.started_by
      else taskledger._new_starters(parent.started_by, r.schedule, r."retryOf", r."alertFor") end
  from json_to_recordset(requests) as r (
    id uuid, owner text, scopes text[], tool text, arguments text, priority integer,
    "ttlMs" numeric, "pollIntervalMs" integer, "runAt" timestamptz, external boolean,
    "idempotencyKey" text, "retryOf" uuid, actor text, "originId" uuid, "hookFor" uuid, step text,
    index integer, "awaitsTurn" boolean, "alertFor" uuid, schedule text, "scheduledAt" timestamptz,
    traceparent text, keys text[], "submittedIn" uuid
  )
  cross join lateral taskledger._policy(r.tool) as policy
  left join taskledger.tools tool on tool.name = r.tool
  where tool.unique_path is null or r.keys is not null
    or r.step is not null or r."alertFor" is not null
  on conflict do nothing
  returning *;

  -- A ctx.start was left out. Its worker tries again rather than wait with the parent locked.
  if not found and parent.id is not null and requests is not null
    and requests -> 0 -> 'keys' is null
  then
    perform set_config('lock_timeout', '5ms', true);
    while child.id is null loop
      child := taskledger._join_or_insert(requests -> 0, parent);
    end loop;
    return next child;
  end if;
end $$;

comment on function taskledger._insert_tasks(json, boolean, taskledger.tasks) is
  'Internal: creates a batch of tasks.';
