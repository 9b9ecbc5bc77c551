-- Steps, and parking a task until a sleep, a signal or an answer wakes it.
-- Whatever parks or wakes a task locks its row first, so neither can miss the other.

-- The fence. Every write of an attempt passes through this test. IS TRUE hides the worker from
-- the planner, which would otherwise scan all running tasks whenever it believes that there are none.
create function taskledger._holds(
  task_worker text, task_token integer, worker text, token integer
) returns boolean
language sql immutable
return (task_worker = worker and task_token = token) is true;

create function taskledger._lock_attempt(id uuid, worker text, token integer) returns boolean
language plpgsql as $$
begin
  perform set_config('taskledger.actor', worker, true);
  perform from taskledger.tasks t
  where t.id = _lock_attempt.id
    and taskledger._holds(t.worker, t.lease_token, _lock_attempt.worker, token)
  for no key update;
  return found;
end $$;

create function taskledger._save_step(id uuid, worker text, token integer, name text, value json)
returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_attempt(id, worker, token) then
    return false;
  end if;
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at)
  values (id, 'step', name, 'done', value, now())
  on conflict do nothing; -- the worker sends it again when a reply is lost
  return true;
end $$;

create function taskledger._open_questions(id uuid) returns text
language plpgsql as $$
begin
  return (
    select 'Waiting for an answer: ' || string_agg(s.message, ' | ' order by s.created_at)
    from taskledger.task_steps s
    where s.task_id = id and s.kind = 'question' and s.state = 'waiting');
end $$;

-- With no waits, the task is handed back to the queue, or on to an outside worker.
create function taskledger._park(id uuid, worker text, token integer, waits json, outside boolean)
returns boolean
language plpgsql as $$
declare
  pending record;
  questions text;
begin
  if not taskledger._lock_attempt(id, worker, token) then
    return false;
  end if;

  insert into taskledger.task_steps (task_id, kind, name, state, message, request, wake_at)
  select id, w.kind, w.name, 'waiting', w.message, w.request::json, now() + taskledger._ms(w.ms)
  from json_to_recordset(waits) as w (kind text, name text, message text, request text, ms float8)
  on conflict do nothing;

  -- A question that the handler has stopped asking would keep the task input_required for good.
  delete from taskledger.task_steps s
  where s.task_id = id and s.kind = 'question' and s.state = 'waiting'
    and json_array_length(waits) > 0
    and s.name not in (select w.name from json_to_recordset(waits) as w (name text));

  select
    -- An answer or a signal may have come since the handler last looked.
    not outside and coalesce(bool_or(s.state <> 'waiting'), true) as runnable,
    min(s.wake_at) as wake_at,
    case
      when outside then 'outside'
      when bool_or(s.kind = 'question') then 'answer'
      when bool_or(s.kind = 'signal') then 'signal'
      else 'sleep'
    end as waiting_for,
    string_agg(s.message, ' | ') as message
  into pending
  from json_to_recordset(waits) as w (kind text, name text)
  join taskledger.task_steps s on (s.task_id, s.kind, s.name) = (id, w.kind, w.name);

  questions := taskledger._open_questions(id);
  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status = case when questions is null then 'working' else 'input_required' end,
    status_message = coalesce(
      questions,
      case
        -- Progress from this run says more than the name of a sleep.
        when pending.runnable or (pending.waiting_for = 'sleep' and t.progress_at = t.updated_at)
          then null
        else pending.message
      end,
      t.status_message),
    queued_at = case when pending.runnable then now() end,
    wake_at = case when not pending.runnable then pending.wake_at end,
    waiting_for = case when not pending.runnable then pending.waiting_for end
  where t.id = _park.id;
  return true;
end $$;

-- A task stays input_required, even while it replays, until its last question is settled.
create function taskledger._wake(id uuid) returns void
language plpgsql as $$
declare
  questions text := taskledger._open_questions(id);
begin
  update taskledger.tasks t
  set status = case when questions is null then 'working' else 'input_required' end,
    status_message = case
      when t.waiting_for is not null or t.status = 'input_required' then questions
      else t.status_message
    end,
    queued_at = case
      when t.waiting_for is not null or t.wake_at <= now() then now() else t.queued_at
    end,
    wake_at = case when t.waiting_for is null and t.wake_at > now() then t.wake_at end,
    waiting_for = null,
    updated_at = now()
  where t.id = _wake.id and t.waiting_for is distinct from 'outside';
end $$;

create function taskledger._settle(id uuid, kind text, name text, value json) returns boolean
language plpgsql as $$
begin
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;

  update taskledger.task_steps s
  set state = 'done', value = _settle.value, settled_at = now()
  where (s.task_id, s.kind, s.name) = (id, _settle.kind, _settle.name)
    and s.state = 'waiting' and (s.wake_at is null or s.wake_at > now());
  if found then
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  elsif kind = 'signal' then
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at)
    values (id, kind, name, 'done', value, now())
    on conflict do nothing;
  else
    return false;
  end if;
  return found;
end $$;

create function taskledger.signal(id uuid, name text, value json) returns boolean
language sql
return taskledger._settle(id, 'signal', name, coalesce(value, 'null'));

create function taskledger.signal(id uuid, name text, value jsonb) returns boolean
language sql
return taskledger.signal(id, name, value::json);

create function taskledger.signal(id uuid, name text, value text default null) returns boolean
language sql
return taskledger.signal(id, name, value::json);

-- Returns the milliseconds until the next timer is due.
create function taskledger._wake_due(actor text, out woken uuid[], out next_ms float8)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  woken := array(
    select t.id from taskledger.tasks t
    where t.wake_at <= now()
    order by t.wake_at
    limit 500
    for no key update skip locked);

  if cardinality(woken) > 0 then
    perform set_config('taskledger.actor', actor, true);
    update taskledger.task_steps s
    set state = case s.kind when 'sleep' then 'done' else 'timed_out' end, settled_at = now()
    where s.task_id = any (woken) and s.state = 'waiting' and s.wake_at <= now();
    perform taskledger._wake(id) from unnest(woken) as id;
  end if;

  select extract(epoch from min(t.wake_at) - clock_timestamp()) * 1000 into next_ms
  from taskledger.tasks t
  where t.wake_at > case when cardinality(woken) = 500 then '-infinity' else now() end;
end $$;
