-- Each of `steps` is a JSON array of {name, ms}. Returns the places of the reports that were stored.
create or replace function taskledger._report_steps(
  worker_id text, ids uuid[], tokens integer[], steps text[]
) returns setof integer
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
begin
  return query
  with held as materialized (
    select * from unnest(ids, tokens, steps) with ordinality as a (id, token, ages, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  set reported_steps = (
    select json_agg(json_build_object('run', t.runs, 'name', s.name, 'since', now() - taskledger._ms(s.ms)))
    from json_to_recordset(held.ages::json) as s (name text, ms float8))
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

comment on function taskledger._report_steps is
  'Internal: stores which steps a batch of attempts are in.';

-- A report is up to half a second old, so the steps that have ended since are left out.
create or replace view taskledger.running_steps as
select t.id as task_id, t.tool, r.name, r.since
from taskledger.tasks t
cross join lateral json_to_recordset(t.reported_steps) as r (run integer, name text, since timestamptz)
where t.worker is not null and r.run = t.runs and (
  select true from taskledger.task_steps s
  where s.task_id = t.id and s.kind in ('step', 'failure') and s.name = r.name
    and coalesce(s.later_tries[cardinality(s.later_tries)], s.created_at) > r.since
  limit 1) is null;

comment on view taskledger.running_steps is
  'The steps that running tasks are in. A step shows within about a second, and each task has at most 100.';
comment on column taskledger.running_steps.task_id is 'The task.';
comment on column taskledger.running_steps.tool is 'The task''s tool.';
comment on column taskledger.running_steps.name is 'The name of the step.';
comment on column taskledger.running_steps.since is 'When its present try began.';
