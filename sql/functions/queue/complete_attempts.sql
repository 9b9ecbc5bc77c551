-- Writes the whole finished row itself, which spares each task a call of the guard trigger.
create or replace function taskledger._complete_attempts(
  worker_id text, ids uuid[], tokens integer[], results text[], tool_errors text[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  saved integer[];
begin
  perform taskledger._act_as(worker_id);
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
      asked_at = null, worker = null, lease_token = null, lease_until = null,
      updated_at = now(), finished_at = now(), expires_at = now() + taskledger._ms(t.ttl_ms)
    from held where t.ctid = held.row_id
    returning held.n
  )
  select coalesce(array_agg(n), '{}') into saved from done;
  return saved;
end $$;

comment on function taskledger._complete_attempts is
  'Internal: stores a batch of results.';
