-- The caller has locked the schedules. Left to itself, the planner reads all the others too.
create or replace function taskledger._start_runs(names text[], times timestamptz[])
returns setof uuid
language plpgsql set enable_seqscan = off set enable_mergejoin = off set enable_hashjoin = off
set jit = off as $$
declare
  requests json;
  started text[];
  ids uuid[];
  run record;
  task_id uuid;
begin
  select json_agg(taskledger._run_request(s, due.at)) into requests
  from unnest(names, times) as due (name, at) join taskledger.schedules s using (name);

  with made as (
    update taskledger.schedules s
    set last_at = t.scheduled_at, last_task_id = t.id, skipped_at = null
    from taskledger._insert_tasks(requests) as t
    where s.name = t.schedule
    returning s.name, t.id
  )
  select coalesce(array_agg(name), '{}'), array_agg(id) into started, ids from made;
  return query select unnest(ids);

  -- _insert_tasks has left out the runs of unique tools, which may join a task.
  for run in
    select s.name, due.at, taskledger._run_request(s, due.at) as request
    from unnest(names, times) as due (name, at) join taskledger.schedules s using (name)
    where s.name <> all (started)
  loop
    select t.id into task_id from taskledger._try_submit(json_build_array(run.request)) as t;
    if found then
      update taskledger.schedules s set last_at = run.at, last_task_id = task_id, skipped_at = null
      where s.name = run.name;
      return next task_id;
    else
      -- An equal start is not yet committed, and may never be. The time stays due.
      update taskledger.schedules s set next_at = run.at where s.name = run.name;
    end if;
  end loop;
end $$;

comment on function taskledger._start_runs is
  'Internal: starts or joins a task for each of these schedules, except those that must wait.';
