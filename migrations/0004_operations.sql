-- Starting and ending tasks. The server calls the same functions as psql does.
-- A SQLSTATE of TL400, TL404, TL409 or TL429 is a refusal, numbered as in HTTP.

-- The first word is the sender, for processes that skip their own hints.
create function taskledger._hint(kind text, id uuid default null) returns void
language sql
return pg_notify('taskledger', concat_ws(' ', 'sql', kind, right(id::text, 8)));

create function taskledger._policy(tool text)
returns table (
  max_attempts integer, backoff_ms bigint, deadline_ms bigint, ttl_ms bigint,
  poll_interval_ms integer, priority integer
)
language sql stable as $$
  select
    coalesce(t.max_attempts, 3),
    coalesce(t.backoff_ms, 1000),
    coalesce(t.deadline_ms, 7 * 86400000),
    coalesce(t.ttl_ms, 86400000),
    coalesce(t.poll_interval_ms, 1000),
    coalesce(t.priority, 0)
  from (select) as always left join taskledger.tools t on t.name = tool
$$;

-- Payloads travel as JSON text inside a string, since json_to_recordset rejects some JSON.
create function taskledger._insert_tasks(requests json, hint boolean default false)
returns setof taskledger.tasks
language plpgsql set plan_cache_mode = force_generic_plan as $$
begin
  if hint then
    perform taskledger._hint('queued');
  end if;
  return query
  insert into taskledger.tasks (
    id, owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
    queued_at, wake_at, waiting_for, idempotency_key, retry_of, created_by
  )
  select
    coalesce(r.id, taskledger._new_id()), r.owner, coalesce(r.scopes, '{}'), r.tool,
    r.arguments::json,
    coalesce(r.priority, policy.priority),
    -- 24 days is about the longest delay that a JavaScript client's timer can hold.
    least(greatest(coalesce(r."ttlMs", policy.ttl_ms), 1000), 24 * 86400000),
    coalesce(r."pollIntervalMs", policy.poll_interval_ms),
    greatest(now(), r."runAt") + taskledger._ms(policy.deadline_ms),
    case when r.outside or r."runAt" > now() then null else now() end,
    case when r."runAt" > now() then r."runAt" end,
    case when r.outside then 'outside' end,
    r."idempotencyKey", r."retryOf", r.actor
  from json_to_recordset(requests) as r (
    id uuid, owner text, scopes text[], tool text, arguments text, priority integer,
    "ttlMs" numeric, "pollIntervalMs" integer, "runAt" timestamptz, outside boolean,
    "idempotencyKey" text, "retryOf" uuid, actor text
  )
  cross join lateral taskledger._policy(r.tool) as policy
  on conflict (owner, tool, idempotency_key) where idempotency_key is not null and not expired
  do nothing
  returning *;
end $$;

create function taskledger._count_unfinished(owner text, at_most integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  return (
    select count(*) from (
      select from taskledger.tasks t
      where t.owner = _count_unfinished.owner and t.finished_at is null and t.worker is null
      union all
      select from taskledger.tasks t
      where t.worker is not null and (t.owner = _count_unfinished.owner) is true
      limit at_most
    ) as unfinished);
end $$;

-- One task, with what a batch cannot do: an idempotency key, a limit, answers given up front.
create function taskledger._submit(request json) returns taskledger.tasks
language plpgsql as $$
declare
  r record;
  task taskledger.tasks;
begin
  select * into r from json_to_record(request) as fields (
    owner text, tool text, arguments text, "idempotencyKey" text, "maxUnfinished" integer,
    answers json, actor text);
  if coalesce(r.tool, '') = '' or coalesce(r.owner, '') = '' then
    raise exception 'A task needs a tool and an owner' using errcode = 'TL400';
  end if;
  if json_typeof(r.arguments::json) is distinct from 'object' then
    raise exception 'The arguments of a task must be a JSON object' using errcode = 'TL400';
  end if;
  if length(r."idempotencyKey") not between 1 and 255 then
    raise exception 'An idempotency key has 1 to 255 characters' using errcode = 'TL400';
  end if;
  if r."maxUnfinished" is not null then
    perform pg_advisory_xact_lock(hashtextextended('taskledger owner ' || r.owner, 0));
  end if;

  -- A second turn is taken only when another transaction has won the key.
  loop
    if r."idempotencyKey" is not null then
      select * into task from taskledger.tasks t
      where (t.owner, t.tool, t.idempotency_key) = (r.owner, r.tool, r."idempotencyKey")
        and not t.expired;
      if task.expires_at <= now() then
        update taskledger.tasks set expired = true where id = task.id;
      elsif found then
        if taskledger.readable(task.arguments) <> taskledger.readable(r.arguments::json) then
          raise exception 'This idempotency key was used with other arguments, for task %', task.id
            using errcode = 'TL409';
        end if;
        return task;
      end if;
    end if;

    if r."maxUnfinished" is not null
      and taskledger._count_unfinished(r.owner, r."maxUnfinished") >= r."maxUnfinished"
    then
      raise exception
        'You have reached the limit of % unfinished tasks. Wait for one to end, or cancel one.',
        r."maxUnfinished" using errcode = 'TL429';
    end if;
    select * into task from taskledger._insert_tasks(json_build_array(request));
    exit when found;
  end loop;

  if r.answers is not null then
    perform set_config('taskledger.actor', r.actor, true);
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at)
    select task.id, 'question', key, 'done', value::json, now() from json_each_text(r.answers);
  end if;
  return task;
end $$;

-- Functions that take a payload come in three forms: json, jsonb, and text, which is what an
-- uncast literal or parameter picks.
create function taskledger.submit(
  tool text, arguments text default '{}', owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language plpgsql as $$
begin
  perform taskledger._hint('queued');
  return (taskledger._submit(json_build_object(
    'tool', tool, 'arguments', arguments, 'owner', owner, 'idempotencyKey', idempotency_key,
    'runAt', run_at, 'priority', priority, 'scopes', scopes))).id;
end $$;

create function taskledger.submit(
  tool text, arguments json, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

create function taskledger.submit(
  tool text, arguments jsonb, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

create function taskledger._lock_task(id uuid) returns taskledger.tasks
language plpgsql as $$
declare
  task taskledger.tasks;
begin
  select * into task from taskledger.tasks t where t.id = _lock_task.id for no key update;
  if not found then
    raise exception 'Task % was not found', id using errcode = 'TL404';
  end if;
  return task;
end $$;

create function taskledger._end_task(id uuid, status text, message text, result json default null)
returns boolean
language plpgsql as $$
begin
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _end_task.status, status_message = message, result = _end_task.result
  where t.id = _end_task.id;
  perform taskledger._hint('ended', id);
  return true;
end $$;

-- For work that runs outside and reports how it is going.
create function taskledger._set_status(id uuid, status text, message text) returns boolean
language plpgsql as $$
begin
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _set_status.status, status_message = coalesce(message, t.status_message),
    updated_at = now(), progress_at = clock_timestamp()
  where t.id = _set_status.id
    -- A handler's open question must stay in sight.
    and not exists (
      select from taskledger.task_steps s
      where s.task_id = t.id and s.kind = 'question' and s.state = 'waiting');
  perform taskledger._hint('changed', id);
  return true;
end $$;

create function taskledger._is_result(value json) returns boolean
language sql immutable
return (
  select case when jsonb_typeof(content) = 'array' then not exists (
      select from jsonb_array_elements(content) as block
      where jsonb_typeof(block -> 'type') is distinct from 'string')
    else false end
  from (select taskledger.readable(taskledger._as_result(value)) -> 'content') as given (content));

create function taskledger.complete(id uuid, result json) returns boolean
language plpgsql as $$
begin
  if not taskledger._is_result(result) then
    raise exception 'A result is a string, a number, or an object with a "content" array of typed blocks'
      using errcode = 'TL400';
  end if;
  return taskledger._end_task(id, 'completed', null, result);
end $$;

create function taskledger.complete(id uuid, result jsonb) returns boolean
language sql
return taskledger.complete(id, result::json);

create function taskledger.complete(id uuid, result numeric) returns boolean
language sql
return taskledger.complete(id, to_json(result));

-- Text that spells a result in JSON is that result. Any other text is a text result.
create function taskledger.complete(id uuid, result text) returns boolean
language plpgsql as $$
declare
  spells_result boolean;
begin
  begin
    spells_result := taskledger._is_result(result::json);
  exception when data_exception then
    spells_result := false;
  end;
  return taskledger.complete(id, case when spells_result then result::json else to_json(result) end);
end $$;

create function taskledger.fail(id uuid, message text) returns boolean
language sql
return taskledger._end_task(id, 'failed', message);

create function taskledger.cancel(id uuid) returns boolean
language sql
return taskledger._end_task(id, 'cancelled', 'The task was cancelled');

create function taskledger.retry(id uuid) returns uuid
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  if task.finished_at is null then
    raise exception 'Task % has not finished. Cancel it first.', id using errcode = 'TL409';
  end if;
  if not exists (select from taskledger.tools where name = task.tool and runs_on_worker) then
    raise exception 'No worker runs the tool "%", so its tasks cannot be retried', task.tool
      using errcode = 'TL409';
  end if;
  perform taskledger._hint('queued');
  return (taskledger._submit(json_build_object(
    'tool', task.tool, 'arguments', task.arguments::text, 'owner', task.owner,
    'scopes', task.scopes, 'priority', task.priority, 'ttlMs', task.ttl_ms, 'retryOf', id))).id;
end $$;

-- Tasks as their owners may see them. The pairs come from many requests at once.
create function taskledger._read(ids uuid[], owners text[]) returns setof taskledger.tasks
language plpgsql stable
set plan_cache_mode = force_generic_plan set enable_seqscan = off set jit = off as $$
begin
  return query
  select t.*
  from unnest(ids, owners) as wanted (id, owner)
  cross join lateral (select * from taskledger.tasks where id = wanted.id offset 0) as t
  where t.owner = wanted.owner and (t.expires_at is null or t.expires_at > now());
end $$;
