create or replace function taskledger._report_progress(
  worker_id text, ids uuid[], tokens integer[], progresses float8[], totals float8[], messages text[]
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens, progresses, totals, messages)
        with ordinality as a (id, token, progress, total, message, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set progress = held.progress, total = held.total, progress_at = now(), updated_at = now(),
    status_message = taskledger._unless_asking(t, held.message)
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._report_progress is
  'Internal: stores a batch of progress reports.';
