-- breaking
ALTER TABLE "taskledger"."workers" ALTER COLUMN "lease_ms" DROP DEFAULT;--> statement-breakpoint
ALTER TABLE "taskledger"."task_events" ADD COLUMN "source_ids" uuid[];--> statement-breakpoint
ALTER TABLE "taskledger"."tasks" ADD COLUMN "asked_at" timestamp with time zone;

-- sql/tables/task_events.sql
alter index taskledger.task_events_by_task set (fillfactor = 45);

comment on table taskledger.task_events is
  'The history. Triggers write it, it outlives the tasks, and only taskledger.prune() removes any.';
comment on column taskledger.task_events.id is 'The order of the events of one task.';
comment on column taskledger.task_events.task_id is
  'The task. Null on the event of a prune, a pause or a schedule.';
comment on column taskledger.task_events.at is 'When it happened.';
comment on column taskledger.task_events.event is
  'created, started, resumed, waiting, woken, released, retrying, lease_lapsed, status_changed, completed, failed, cancelled, expired, removed, updated, edited, step_saved, step_failed, step_kept, withdrawn, message_sent, received, step_edited, step_removed, asked, answered, signalled, timed_out, paused, unpaused, scheduled, unscheduled, skipped, pruned or erased.';
comment on column taskledger.task_events.status is 'The task''s status after the event.';
comment on column taskledger.task_events.attempt is 'The task''s attempt at the time.';
comment on column taskledger.task_events.tool is 'The task''s tool.';
comment on column taskledger.task_events.owner is 'The task''s owner.';
comment on column taskledger.task_events.actor is
  'Who did it, by their own account: an owner, a worker, an operator, the sweeper, or "sql". The setting taskledger.actor gives it.';
comment on column taskledger.task_events.db_user is
  'The role that was logged in, as Postgres knows it.';
comment on column taskledger.task_events.message is
  'The cause, the status message or the name of the step.';
comment on column taskledger.task_events.detail is
  'The question, the answer, or what an edit changed.';
comment on column taskledger.task_events.source_ids is
  'On "created", the tasks whose data this one was given: its parent, the task that it retries, and the failure that it reports. Erasure follows them. The sealed message names the same tasks.';

-- sql/tables/tasks.sql
-- Every task is written three times or more. Free space keeps renewals and progress on the
-- row's own page, and a low threshold vacuums the queue among many finished rows.
alter table taskledger.tasks set (
  fillfactor = 85,
  autovacuum_vacuum_scale_factor = 0.01,
  autovacuum_vacuum_threshold = 5000,
  autovacuum_analyze_scale_factor = 0.02,
  vacuum_index_cleanup = on
);

-- These grow at one end, and then each entry is written twice more. Room for that spares Postgres
-- the search for dead entries that comes before a page split.
alter index taskledger.tasks_pkey set (fillfactor = 30);

alter index taskledger.tasks_by_owner set (fillfactor = 30);

alter index taskledger.tasks_children set (fillfactor = 30);

comment on table taskledger.tasks is
  'One row for each task, until its TTL and the retention period have both passed.';
comment on column taskledger.tasks.id is 'A UUIDv7, so ids sort by creation.';
comment on column taskledger.tasks.owner is
  'The caller that the task belongs to. With authentication off it is "local".';
comment on column taskledger.tasks.tool is 'The name of the tool.';
comment on column taskledger.tasks.status is
  'working, input_required, completed, failed or cancelled. The last three are final.';
comment on column taskledger.tasks.status_message is
  'The latest progress message, open question or cause of failure, as clients see it.';
comment on column taskledger.tasks.attempt is
  'The number of the latest attempt. It is 0 before the first.';
comment on column taskledger.tasks.failures is
  'How many attempts have been used up, by a throw or by a lapsed lease.';
comment on column taskledger.tasks.lapses is 'How many of those were lapsed leases.';
comment on column taskledger.tasks.priority is 'Higher starts first, among one owner''s tasks.';
comment on column taskledger.tasks.lease_token is
  'With worker, the fencing token that each write of the running attempt must show.';
comment on column taskledger.tasks.poll_interval_ms is 'How often clients are asked to poll.';
comment on column taskledger.tasks.is_error is
  'The result has isError set. 2025 clients see such a task as failed.';
comment on column taskledger.tasks.suspect is
  'It may have killed a worker, so it starts with a worker to itself.';
comment on column taskledger.tasks.expired is
  'A sweeper has seen expires_at pass. Reads go by expires_at itself.';
comment on column taskledger.tasks.ttl_ms is
  'How long clients can read the task after it finishes. Null is unlimited.';
comment on column taskledger.tasks.created_at is 'When the task was created.';
comment on column taskledger.tasks.updated_at is 'When something that clients see last changed.';
comment on column taskledger.tasks.queued_at is
  'Since when it has been ready for a worker. Null when it is not.';
comment on column taskledger.tasks.wake_at is
  'When its start time, backoff, sleep or time-out is due.';
comment on column taskledger.tasks.lease_until is
  'When the running attempt is given up, unless its worker renews the lease.';
comment on column taskledger.tasks.deadline_at is
  'When it fails if it is still unfinished. Null on a task made by createTaskStore, which counts the TTL from creation.';
comment on column taskledger.tasks.finished_at is 'When the status became final.';
comment on column taskledger.tasks.expires_at is
  'When it disappears for MCP clients. It is set when the task finishes.';
comment on column taskledger.tasks.progress is 'The latest progress that the handler reported.';
comment on column taskledger.tasks.total is 'What progress counts up to, if that is known.';
comment on column taskledger.tasks.progress_at is 'When progress was last reported.';
comment on column taskledger.tasks.worker is 'The worker that holds it now.';
comment on column taskledger.tasks.waiting_for is
  'What a parked task waits for: sleep, signal, answer, message, children, its turn in a map, a step''s backoff, retry_after, or an outside worker.';
comment on column taskledger.tasks.last_error is 'The latest error of any attempt.';
comment on column taskledger.tasks.created_by is
  'The actor that created it, unless that was plain SQL.';
comment on column taskledger.tasks.idempotency_key is
  'A repeated start with this key, owner and tool returns this task.';
comment on column taskledger.tasks.retry_of is 'The finished task that this one repeats.';
comment on column taskledger.tasks.scopes is
  'The creator''s scopes, which each attempt gets in ctx.auth.';
comment on column taskledger.tasks.arguments is
  'The arguments, exactly as they came. Query them through taskledger.readable().';
comment on column taskledger.tasks.result is
  'The tool result, exactly as it came. Query it through taskledger.readable().';
comment on column taskledger.tasks.error is
  'The JSON-RPC error of a task whose handler threw for good.';
comment on column taskledger.tasks.runs is
  'How many times a worker has claimed it.';
comment on column taskledger.tasks.limit_key is
  'The arguments that its tool has limits by, as JSON. Empty when there are none.';
comment on column taskledger.tasks.has_children is
  'It has started child tasks, or kept those of a task that it resumes.';
comment on column taskledger.tasks.origin_id is
  'On a resumed task, the first task of its line, whose idempotency keys it keeps.';
comment on column taskledger.tasks.parent_id is
  'The task whose ctx.call, ctx.map or ctx.start made it.';
comment on column taskledger.tasks.parent_step is
  'The name of the ctx.call or ctx.map that waits for it. Null after ctx.start.';
comment on column taskledger.tasks.parent_index is
  'Its place in that ctx.map, from 0.';
comment on column taskledger.tasks.root_id is
  'The topmost task that waits for it, whose client gets its questions.';
comment on column taskledger.tasks.depth is
  'How many ancestors it has. Null when it has none.';
comment on column taskledger.tasks.alert_for is
  'The failed task for which onFailure started this one, or an ancestor of it.';
comment on column taskledger.tasks.schedule is
  'The schedule that started it.';
comment on column taskledger.tasks.scheduled_at is
  'The time that its schedule started it for.';
comment on column taskledger.tasks.traceparent is
  'The W3C trace context that its attempts continue.';
comment on column taskledger.tasks.asked_at is
  'Set while its status message shows open questions, its own or its children''s: when the first was asked.';

-- sql/functions/adapters/remove_adapter_rows.sql
-- The time of expiry is spelled as in the index tasks_adapter_expiry.
create or replace function taskledger._remove_adapter_rows(batch_size integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  delete from taskledger.tasks
  where id = any (array(
    select t.id from taskledger.tasks t
    where taskledger._is_adapter_row(t) and t.ttl_ms is not null
      and timezone('UTC', t.created_at) + t.ttl_ms * interval '1 ms' <= timezone('UTC', now())
    limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return removed;
end $$;

comment on function taskledger._remove_adapter_rows is
  'Internal: removes the rows of drizzleTaskAdapter that are past their TTL.';

-- sql/functions/audit/append_seal.sql
create or replace function taskledger._append_seal(seal taskledger.seals) returns boolean
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return false;
  end if;
  -- The seal could hold salts for what was pruned or erased after the sealer read it.
  if exists (
    select from taskledger.task_events
    where id > seal.issued and event in ('pruned', 'erased')
  ) then
    return false;
  end if;
  -- The seal must be durable. If a crash lost it, its checkpoint would look like tampering.
  if current_setting('synchronous_commit') = 'off' then
    perform set_config('synchronous_commit', 'on', true);
  end if;
  insert into taskledger.seals select (seal).* on conflict do nothing;
  return found;
end $$;

comment on function taskledger._append_seal is
  'Internal: adds a seal, unless another sealer, a prune or an erasure came first.';

create or replace trigger no_delete before delete or truncate on taskledger.seals
execute function taskledger._refuse('seals are append-only');

-- sql/functions/audit/erase_tasks.sql
create or replace function taskledger._erase_tasks(ids uuid[], out tasks integer, out events integer)
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  delete from taskledger.tasks where id = any (ids);
  get diagnostics tasks = row_count;
  -- follow_ups holds the names of steps, and no foreign key removes its rows.
  delete from taskledger.follow_ups where task_id = any (ids);
  events := taskledger._erase_events(
    array(select id from taskledger.task_events where task_id = any (ids)));
end $$;

comment on function taskledger._erase_tasks is
  'Internal: removes tasks and erases their events, and returns how many of each.';

revoke execute on function taskledger._erase_tasks from public;

-- sql/functions/audit/history/record_creation.sql
create or replace function taskledger._record_creation() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message, source_ids)
  select id, 'created', status, attempt, tool, owner,
    coalesce(created_by, taskledger._actor()),
    nullif(concat_ws(', ',
      'Child of ' || parent_id,
      case when origin_id is null then 'Retry of ' else 'Resume of ' end || retry_of,
      case when parent_id is null then 'For the failure of ' || alert_for end), ''),
    nullif(array_remove(
      array[parent_id, retry_of, case when parent_id is null then alert_for end], null), '{}')
  from new_rows;
  return null;
end $$;

comment on function taskledger._record_creation is
  'Internal: writes the events of new tasks.';

-- Otherwise any role could hang it on a table of its own, and write what it likes.
revoke execute on function taskledger._record_creation from public;

create or replace trigger record_creation after insert on taskledger.tasks
referencing new table as new_rows
execute function taskledger._record_creation();

-- sql/functions/audit/history/record_message.sql
create or replace function taskledger._record_message() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'message_sent', status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks
  -- A message that is older than its task was copied by a resume, and was not sent again.
  where id = new.task_id and created_at <= new.sent_at;
  return null;
end $$;

comment on function taskledger._record_message is
  'Internal: writes the event of a message that is sent.';

create or replace trigger record_message after insert on taskledger.task_messages
for each row execute function taskledger._record_message();

-- Otherwise any role could hang it on a table of its own, and write what it likes.
revoke execute on function taskledger._record_message from public;

-- sql/functions/audit/history/record_step.sql
create or replace function taskledger._record_step() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  event text := case
    when tg_op = 'DELETE' then
      case old.state when 'waiting' then 'withdrawn' else 'step_removed' end
    when (new.task_id, new.kind, new.name) <> (old.task_id, old.kind, old.name) then 'step_edited'
    when new.kind = 'failure' and (
      (new.seq, new.tries) is distinct from (old.seq, old.tries)
      or (new.state = 'waiting' and old.state <> 'waiting')) then 'step_failed'
    when new.kind <> 'failure' and old.state = 'waiting' and new.state <> 'waiting'
      then taskledger._step_event(new.kind, new.state)
    when old.approvers is null and new.approvers is not null then 'asked'
    -- A worker also sets `seq` for the first time, the counts and `blamed`. Those are not edits.
    when (new.value::text, new.request::text, new.message, new.settled_by, new.approvers)
        is distinct from
        (old.value::text, old.request::text, old.message, old.settled_by, old.approvers)
      or new.seq is distinct from coalesce(old.seq, new.seq)
      or (new.kind <> 'failure' and (new.state, new.wake_at) is distinct from (old.state, old.wake_at))
      then 'step_edited'
  end;
begin
  -- When a step is deleted with its task, no task is found here, and only "removed" is recorded.
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select id, event, status, attempt, tool, owner, taskledger._actor(), old.name,
    taskledger._step_detail(event, new.request, new.value, new.message)
  from taskledger.tasks
  where id = old.task_id and event is not null;
  return null;
end $$;

comment on function taskledger._record_step is
  'Internal: writes the event of a step that settles, changes or is removed.';

create or replace trigger record_step after update or delete on taskledger.task_steps
for each row execute function taskledger._record_step();

-- Otherwise any role could hang it on a table of its own, and write what it likes.
revoke execute on function taskledger._record_step from public;

-- sql/functions/children/count_down.sql
create or replace function taskledger._count_down(
  id uuid, name text, finished integer, freed integer, failed_index integer
) returns void
language plpgsql as $$
#variable_conflict use_variable
declare
  step record;
  started integer;
  -- Not now(): the history recognizes progress by a changed progress_at, even within one
  -- transaction.
  moment timestamptz := clock_timestamp();
begin
  update taskledger.task_steps s set children_left = s.children_left - finished
  where (s.task_id, s.kind, s.name) = (id, 'children', name) and s.state = 'waiting'
  returning s.children_left, s.request ->> 'mode' as mode, (s.request ->> 'count')::integer as total
  into step;
  if not found then
    perform taskledger._cancel_children(id, name);
    return;
  end if;

  if step.mode <> 'call' then
    update taskledger.tasks t
    set progress = step.total - step.children_left, total = step.total,
      progress_at = moment, updated_at = moment, asked_at = shown.asked_at,
      status_message = coalesce(shown.message,
        taskledger._count_of(step.total - step.children_left, step.total))
    from taskledger._status_from_questions(id) as shown
    where t.id = id;
  end if;
  if step.mode = 'settled' then
    failed_index := null;
  end if;

  if step.children_left = 0 or failed_index is not null then
    update taskledger.task_steps s set state = 'done', settled_at = now(),
      -- A small result comes with the journal, or each replay would send a query for each call.
      value = coalesce(to_json(failed_index), (
        select o.result from taskledger.child_outcomes o
        where step.mode = 'call' and (o.task_id, o.name, o.index) = (id, name, 0)
          and octet_length(o.result::text) <= 65536))
    where (s.task_id, s.kind, s.name) = (id, 'children', name);
    if step.children_left > 0 then
      perform taskledger._cancel_children(id, name);
    end if;
    perform taskledger._wake(id);
    return;
  end if;

  update taskledger.tasks t set waiting_for = null, queued_at = now(), updated_at = now()
  where t.id = any (array(
    select c.id from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.waiting_for = 'turn'
    order by c.parent_index limit freed
    for no key update skip locked));
  get diagnostics started = row_count;
  insert into taskledger.follow_ups (task_id, name, freed)
  select id, name, freed - started
  where started < freed and (
    select true from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.waiting_for = 'turn'
    order by c.parent_index limit 1);
end $$;

comment on function taskledger._count_down is
  'Internal: counts finished children off, starts the next, and wakes the parent at the end.';

-- sql/functions/children/start_children.sql
-- The step's row is written with the children, under the parent's lock, so they are made once.
-- After a resume a child that succeeded is kept, and any other is itself resumed. `mode` is call,
-- map, settled or start. Returns false if the lease is lost or the row is locked.
create or replace function taskledger._start_children(
  id uuid, worker text, token integer, name text, mode text, tool text, arguments text[],
  concurrency integer, traceparent text
) returns boolean
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  parent taskledger.tasks;
  awaited boolean := mode <> 'start';
  total integer := cardinality(arguments);
  made uuid[];
  resumed uuid[];
  left_to_do integer;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  elsif exists (select from taskledger._entry(id, 'children', name)) then
    return true;
  end if;
  parent := taskledger._lock_task(id);
  perform taskledger._check_child(parent, name, tool);
  if parent.has_children then
    -- A ctx.race may have withdrawn earlier children of this name. They are ended first.
    perform taskledger._cancel_children(id, name, wait => true);
    delete from taskledger.follow_ups f where (f.task_id, f.name) = (id, name);
  end if;

  with missing as (
    select a.given, a.n - 1 as index, earlier.id as retry_of,
      coalesce(earlier.origin_id, earlier.id) as origin_id, row_number() over (order by a.n) as turn
    from unnest(arguments) with ordinality as a (given, n)
    left join lateral (
      select o.child_id, o.failure from taskledger.child_outcomes o
      where parent.has_children and (o.task_id, o.name, o.index) = (id, name, a.n::integer - 1)
      offset 0
    ) as o on true
    left join lateral (
      select t.id, t.origin_id from taskledger.tasks t where t.id = o.child_id offset 0
    ) as earlier on true
    where o.child_id is null or o.failure is not null
  )
  select array_agg(t.id), array_agg(t.retry_of) into made, resumed
  from taskledger._insert_tasks((
    select json_agg(request) from (
      select tool, m.given as arguments, case when awaited then name end as step,
        case when awaited then m.index end as index, m.turn > concurrency as "awaitsTurn",
        m.retry_of as "retryOf", m.origin_id as "originId", traceparent
      from missing m order by m.turn
    ) as request), parent => parent) as t;

  if parent.has_children then
    perform taskledger._copy_journal(r.earlier, r.child)
    from unnest(resumed, made) as r (earlier, child) where r.earlier is not null;
    delete from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.failure is not null;
  end if;

  left_to_do := case when awaited then coalesce(cardinality(made), 0) else 0 end;
  insert into taskledger.task_steps
    (task_id, kind, name, state, message, request, value, children_left, settled_at)
  values (id, 'children', name, case left_to_do when 0 then 'done' else 'waiting' end,
    case when mode in ('map', 'settled') then taskledger._count_of(total - left_to_do, total)
      else format('Waiting for the child task "%s"', name) end,
    json_build_object('tool', tool, 'mode', mode, 'count', total),
    case when not awaited then to_json(made[1]) end,
    left_to_do, case left_to_do when 0 then now() end);
  update taskledger.tasks t set has_children = true where t.id = id and awaited and not t.has_children;
  return true;
end $$;

comment on function taskledger._start_children is
  'Internal: makes the children of one ctx.call, ctx.map or ctx.start.';

-- sql/functions/db/actor.sql
create or replace function taskledger._actor() returns text
language sql stable
return coalesce(nullif(current_setting('taskledger.actor', true), ''), 'sql');

comment on function taskledger._actor is
  'Internal: the name that the history gives to this transaction.';

create or replace function taskledger._act_as(actor text) returns text
language sql
return set_config('taskledger.actor', actor, true);

comment on function taskledger._act_as is
  'Internal: sets the name that the history gives to the rest of this transaction.';

-- sql/functions/logs/write_logs.sql
-- Returns the tasks whose rows are locked, to be sent again. The lines of a removed task are dropped.
create or replace function taskledger._write_logs(ids uuid[], lines json) returns uuid[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  free uuid[] := array(select id from taskledger.tasks where id = any (ids) for key share skip locked);
begin
  insert into taskledger.task_logs (
    task_id, at, attempt, step, level, message, fields, stack, key, position)
  select l."taskId", l.at, l.attempt, l.step, l.level, l.message, l.fields::json, l.stack, l.key,
    l.position
  from json_to_recordset(lines) as l (
    "taskId" uuid, at timestamptz, attempt integer, step text, level text, message text,
    fields text, stack text, key text, position integer[])
  where l."taskId" = any (free)
  -- Only the line that counts the dropped lines is ever updated.
  on conflict (task_id, key) do update
  set message = excluded.message, fields = excluded.fields, position = excluded.position
  where excluded.key = 'dropped';
  return array(select id from taskledger.tasks where id = any (ids) and id <> all (free));
end $$;

comment on function taskledger._write_logs is
  'Internal: stores a batch of log lines.';

-- sql/functions/operator/phase.sql
-- A task is in exactly one phase. Given a literal, the planner keeps only that branch, whose
-- conditions are spelled as in the partial indexes.
create or replace function taskledger._is_in_phase(t taskledger.tasks, phase text) returns boolean
language sql stable
return case phase
  when 'expired' then t.expires_at <= now()
  when 'finished' then t.finished_at is not null and coalesce(t.expires_at > now(), true)
  when 'running' then t.worker is not null
  else t.finished_at is null and t.worker is null and case phase
    when 'queued' then t.queued_at is not null
    else t.queued_at is null and case phase
      when 'sleeping' then t.waiting_for = 'sleep'
      when 'waiting for an answer' then t.waiting_for = 'answer'
      when 'waiting for a signal' then t.waiting_for = 'signal'
      when 'waiting for a message' then t.waiting_for = 'message'
      when 'waiting for children' then t.waiting_for = 'children'
      when 'waiting for its turn' then t.waiting_for = 'turn'
      when 'waiting for an outside worker' then t.wake_at is null
        and coalesce(t.waiting_for in ('outside', 'backoff', 'retry_after'), true)
      when 'backing off' then t.wake_at is not null and (t.waiting_for in ('backoff', 'retry_after')
        or (t.failures > 0 and coalesce(t.waiting_for = 'outside', true)))
      when 'scheduled' then t.wake_at is not null
        and t.failures = 0 and coalesce(t.waiting_for = 'outside', true)
    end
  end
end;

comment on function taskledger._is_in_phase is
  'Internal: whether a task is in the phase of this name. Null means that it is not.';

create or replace function taskledger._phase(t taskledger.tasks) returns text
language sql stable
return case
  when taskledger._is_in_phase(t, 'finished') then 'finished'
  when taskledger._is_in_phase(t, 'expired') then 'expired'
  when taskledger._is_in_phase(t, 'running') then 'running'
  when taskledger._is_in_phase(t, 'queued') then 'queued'
  when taskledger._is_in_phase(t, 'scheduled') then 'scheduled'
  when taskledger._is_in_phase(t, 'backing off') then 'backing off'
  when taskledger._is_in_phase(t, 'sleeping') then 'sleeping'
  when taskledger._is_in_phase(t, 'waiting for an answer') then 'waiting for an answer'
  when taskledger._is_in_phase(t, 'waiting for a signal') then 'waiting for a signal'
  when taskledger._is_in_phase(t, 'waiting for a message') then 'waiting for a message'
  when taskledger._is_in_phase(t, 'waiting for children') then 'waiting for children'
  when taskledger._is_in_phase(t, 'waiting for its turn') then 'waiting for its turn'
  when taskledger._is_in_phase(t, 'waiting for an outside worker') then 'waiting for an outside worker'
end;

comment on function taskledger._phase is
  'Internal: what a task is doing, in words.';

-- sql/functions/operator/retry_all.sql
create or replace function taskledger._retry_all(ids uuid[], resume boolean) returns integer
language plpgsql as $$
declare
  task_id uuid;
  started integer := 0;
begin
  for task_id in
    select t.id from taskledger.tasks t where t.id = any (ids) order by t.id for no key update
  loop
    -- Checked under the lock, so that two bulk retries at once retry the task only once.
    continue when exists (select from taskledger.tasks r where r.retry_of = task_id);
    perform taskledger.retry(task_id, resume);
    started := started + 1;
  end loop;
  return started;
end $$;

comment on function taskledger._retry_all is
  'Internal: retries those of a batch of tasks that have no retry yet, and returns how many.';

-- sql/functions/questions/show_questions.sql
create or replace function taskledger._show_questions(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    updated_at = now(),
    progress_at = clock_timestamp() -- so that a new message alone is no event
  from taskledger._status_from_questions(_show_questions.id) as shown
  where t.id = _show_questions.id and t.finished_at is null
    and (t.status, t.status_message, t.asked_at)
      is distinct from (shown.status, shown.message, shown.asked_at)
    and (shown.message is not null or t.status = 'input_required' or t.asked_at is not null);
end $$;

comment on function taskledger._show_questions is
  'Internal: brings a task''s status up to date with its open questions.';

-- sql/functions/questions/status_from_questions.sql
-- The owner is told of a question for approvers, and is not asked, so the task stays working.
create or replace function taskledger._status_from_questions(
  id uuid, out status text, out message text, out asked_at timestamptz
)
language plpgsql stable as $$
begin
  select
    case when bool_or(q.approvers is null) then 'input_required' else 'working' end,
    nullif(concat_ws(' | ',
      'Waiting for an answer: ' || string_agg(q.message, ' | ') filter (where q.approvers is null),
      string_agg('Waiting for approval by someone else with the scope ' || q.approvers || ': '
        || q.message, ' | ')), ''),
    min(q.created_at)
  into status, message, asked_at
  from (
    select * from taskledger._questions(id) q order by q.approvers is not null, q.created_at limit 10
  ) as q;
end $$;

comment on function taskledger._status_from_questions is
  'Internal: the status and message that a task''s open questions give it.';

-- sql/functions/questions/unless_asking.sql
create or replace function taskledger._unless_asking(task taskledger.tasks, message text)
returns text
language sql immutable
return case when task.status = 'working' and task.asked_at is null then message else task.status_message end;

comment on function taskledger._unless_asking is
  'Internal: a task''s new status message, unless its present one shows an open question.';

-- sql/functions/queue/attempt_failed.sql
create or replace function taskledger._attempt_failed(task taskledger.tasks, message text)
returns text
language sql stable
return taskledger._unless_asking(task, format('Attempt %s failed: %s', task.attempt, message));

comment on function taskledger._attempt_failed is
  'Internal: the status message of a task that will be tried again.';

-- sql/functions/queue/claim_tasks.sql
-- `turns` maps a tool to the owner and limit key that this worker served last. `marks` goes from one
-- claim to the next, and says where each lane was left. `retry_ms` says how soon a limit may let
-- another task start. Arguments over `inline_bytes` are left out, and the worker reads them later.
create or replace function taskledger._claim_tasks(
  worker_id text, token integer, lease_ms integer, wanted integer, tool_names text[],
  turns jsonb, last_owner text, inout marks jsonb, inline_bytes integer,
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
  alone record;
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

  -- A suspect goes first, and alone. This looks last, or a sweep that commits in the middle of a
  -- claim would give it the suspect's neighbours without the suspect.
  if exists (select from taskledger.tasks t where t.queued_at is not null and t.suspect) then
    select * into alone from taskledger._pick_from_suspects(tool_names);
    if alone.picked is not null then
      picked := alone.picked;
      ready := alone.ready;
      marks := null;
      limited := true;
    end if;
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
    returning t.id, t.tool, t.owner, t.scopes, t.attempt, t.runs,
      case when octet_length(t.arguments::text) <= inline_bytes then t.arguments end as arguments,
      date_part('epoch', now() - chosen.ready_since) * 1000 as "waitedMs",
      -- Most tasks have none of these fields, and pay nothing for them.
      case when t.suspect or t.limit_key <> '' or octet_length(t.arguments::text) > inline_bytes
        or num_nonnulls(t.origin_id, t.root_id, t.scheduled_at, t.traceparent) > 0
      then json_strip_nulls(json_build_object(
        'failedTrials', case when t.suspect then greatest(-taskledger._strikes_left(t.id), 0) end,
        'limitKey', t.limit_key, 'argumentBytes', octet_length(t.arguments::text),
        'originId', t.origin_id, 'rootId', t.root_id, 'traceparent', t.traceparent,
        'scheduledAt', date_part('epoch', t.scheduled_at) * 1000))
      end as extra
  )
  select coalesce(json_agg(claimed), '[]') into tasks from claimed;
end $$;

comment on function taskledger._claim_tasks(
  text, integer, integer, integer, text[], jsonb, text, jsonb, integer
) is
  'Internal: leases a batch of tasks to a worker.';

-- sql/functions/queue/complete_attempts.sql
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

-- sql/functions/queue/hand_back.sql
-- With no reason the task is queued. Otherwise it waits for an outside worker, or for `ms`.
create or replace function taskledger._hand_back(
  id uuid, worker text, token integer, reason text, ms float8, message text
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status_message = taskledger._unless_asking(t, coalesce(message, t.status_message)),
    queued_at = case when reason is null then now() end,
    wake_at = now() + taskledger._ms(ms),
    waiting_for = reason
  where t.id = _hand_back.id;
  return true;
end $$;

comment on function taskledger._hand_back is
  'Internal: frees a task from its worker, at no cost in attempts.';

-- sql/functions/queue/lock_lease.sql
-- It never waits, so a transaction left open on the row ties up no connection. The worker tells a
-- lock from a lost lease with _lost_leases, and tries again.
create or replace function taskledger._lock_lease(id uuid, worker text, token integer)
returns boolean
language plpgsql as $$
begin
  perform taskledger._act_as(worker);
  return exists (select from taskledger._lock_held(id, worker, token));
end $$;

comment on function taskledger._lock_lease is
  'Internal: locks a task for its attempt, unless the lease is lost or the row is locked.';

-- sql/functions/queue/pick_from_lanes.sql
-- `ready` is when each picked task became ready, and `marks` is where each lane was left. `blocked`
-- is true if a lane gave nothing, because its rows are locked or were just claimed.
create or replace function taskledger._pick_from_lanes(
  lanes jsonb, out picked tid[], out ready timestamptz[], out marks jsonb, out blocked boolean
)
language plpgsql as $$
declare
  lane record;
begin
  marks := '{}';
  blocked := false;
  for lane in
    select l.name, taken.*
    from jsonb_to_recordset(lanes) as l (
      name text, tool text, owner text, key text, priority integer, start timestamptz, share integer)
    cross join lateral (
      select array_agg(head.ctid) as picked, array_agg(head.ready) as ready,
        max(head.queued_at) filter (where head.priority = l.priority) as mark
      from (
        select t.ctid, t.priority, t.queued_at, taskledger._ready_since(t.queued_at, t.updated_at) as ready
        from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect
        order by t.priority desc, t.queued_at
        limit l.share
        for no key update skip locked
      ) as head
    ) as taken
  loop
    picked := picked || lane.picked;
    ready := ready || lane.ready;
    marks := marks || jsonb_build_object(lane.name, lane.mark);
    blocked := blocked or lane.picked is null;
  end loop;
end $$;

comment on function taskledger._pick_from_lanes is
  'Internal: locks each lane''s share of tasks.';

-- sql/functions/queue/pick_from_suspects.sql
create or replace function taskledger._pick_from_suspects(
  tool_names text[], out picked tid[], out ready timestamptz[]
)
language plpgsql as $$
declare
  task record;
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits
    from taskledger.tasks t left join taskledger.tools p on p.name = t.tool
    where t.queued_at is not null and t.suspect and t.tool = any (tool_names) and p.paused is not true
    order by t.queued_at
  loop
    if task.limits is not null then
      continue when not taskledger._lock_limits(task.limits);
      continue when exists (
        select from taskledger._rooms(
          task.limits, taskledger._count_running(task.tool, task.limits), task.owner,
          taskledger._limit_key(task.limits, task.arguments))
        where room <= 0);
    end if;
    select array[t.ctid], array[t.updated_at] into picked, ready from taskledger.tasks t
    where t.id = task.id and t.queued_at is not null
    for no key update skip locked;
    exit when found;
  end loop;
end $$;

comment on function taskledger._pick_from_suspects is
  'Internal: locks one task that may have killed its workers.';

-- sql/functions/queue/record_throw.sql
-- Returns whether the task will be tried again, or null if the lease is lost or the row is locked.
-- Clients see `message`. `detail` is for operators, and has the causes too.
create or replace function taskledger._record_throw(
  id uuid, worker text, token integer, message text, detail text, error json, retryable boolean
) returns boolean
language plpgsql as $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return null;
  end if;
  update taskledger.tasks t
  set failures = t.failures + 1, last_error = detail,
    status_message = taskledger._attempt_failed(t, message),
    worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    wake_at = now() + taskledger._ms(
      (select taskledger._backoff_ms(p.backoff_ms, t.failures) from taskledger._policy(t.tool) p))
  where t.id = _record_throw.id and retryable
    and t.failures + 1 < (select p.max_attempts from taskledger._policy(t.tool) p);
  if found then
    -- `blamed` marks the failures that ended the task, and the task has not ended.
    update taskledger.task_steps s set blamed = false where s.task_id = id and s.blamed;
    return true;
  end if;
  update taskledger.tasks t
  set status = 'failed', status_message = message, last_error = detail,
    error = _record_throw.error, failures = t.failures + 1
  where t.id = _record_throw.id;
  return false;
end $$;

comment on function taskledger._record_throw is
  'Internal: schedules a retry after a throw, or fails the task.';

-- sql/functions/queue/report_progress.sql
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

-- sql/functions/queue/strikes_left.sql
-- Three lapses in a row, with no step, wait or throw between them, make a task a suspect.
create or replace function taskledger._strikes_left(id uuid) returns integer
language plpgsql stable as $$
begin
  return 3 - (
    select count(*) from taskledger.task_events e
    where e.task_id = _strikes_left.id and e.event = 'lease_lapsed' and e.id > (
      select coalesce(max(p.id), 0) from taskledger.task_events p
      where p.task_id = _strikes_left.id and p.event in ('step_saved', 'waiting', 'retrying')));
end $$;

comment on function taskledger._strikes_left is
  'Internal: how many more lapses make a task a suspect. Negative once it is one and lapses again.';

-- sql/functions/queue/sweep/apply_deadlines.sql
-- Goes owner by owner, so that it can use tasks_pending and needs no index of its own.
create or replace function taskledger._apply_deadlines(batch_size integer)
returns table (id uuid, tool text, attempt integer)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  perform taskledger._act_as('sweeper');
  return query
  with recursive busy (owner) as (
    select min(t.owner) from taskledger.tasks t where t.finished_at is null and t.worker is null
    union all
    select (
      select min(t.owner) from taskledger.tasks t
      where t.finished_at is null and t.worker is null and t.owner > busy.owner)
    from busy where busy.owner is not null
  ),
  overdue as materialized (
    select late.id from busy cross join lateral (
      select t.id from taskledger.tasks t
      where t.owner = busy.owner and t.finished_at is null and t.worker is null
        and t.deadline_at < now()
      limit batch_size
      for no key update skip locked
    ) as late
    union all
    select late.id from (
      select t.id from taskledger.tasks t
      where t.worker is not null and t.deadline_at < now()
      limit batch_size
      for no key update skip locked
    ) as late
    limit batch_size
  )
  update taskledger.tasks t
  set status = 'failed',
    status_message = 'The task did not finish before its deadline'
      || coalesce('. Last error: ' || t.last_error, '')
  where t.id = any (array(select overdue.id from overdue))
  returning t.id, t.tool, t.attempt;
end $$;

comment on function taskledger._apply_deadlines is
  'Internal: fails overdue tasks.';

-- sql/functions/queue/sweep/apply_retention.sql
-- Reads apply the TTL themselves. `expired` is set only to take a task out of tasks_by_owner.
create or replace function taskledger._apply_retention(retention_ms float8, batch_size integer)
returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  marked integer;
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  update taskledger.tasks set expired = true
  where id = any (array(
    select id from taskledger.tasks
    where not expired and expires_at <= now()
    order by expires_at limit batch_size
    for no key update skip locked));
  get diagnostics marked = row_count;

  delete from taskledger.tasks
  where id = any (array(
    select id from taskledger.tasks
    where expired and expires_at <= now() - taskledger._ms(retention_ms)
    order by expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;

  delete from taskledger.rate_buckets where id = any (array(
    select id from taskledger.rate_buckets where next_at < now() - interval '1 minute'
    limit batch_size for update skip locked));
  return greatest(marked, removed);
end $$;

comment on function taskledger._apply_retention is
  'Internal: marks expired tasks, and removes old ones.';

-- sql/functions/queue/sweep/record_lapse.sql
-- Any task on a dead worker may have crashed it. If it held several, none of them loses its last
-- attempt. A task that keeps lapsing becomes a suspect, which runs alone. Returns whether the task
-- will be tried again.
create or replace function taskledger._record_lapse(id uuid, shared boolean, last_suspect integer)
returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  max_attempts integer := (select p.max_attempts from taskledger._policy(task.tool) p);
  last_attempt boolean := task.failures + 1 >= max_attempts;
  spared boolean := last_attempt and shared and max_attempts > 1;
  message text := format('The lease lapsed: %s crashed, froze or lost the database', task.worker);
begin
  update taskledger.tasks t
  set failures = t.failures + (not spared)::integer, lapses = t.lapses + 1, last_error = message,
    status_message = taskledger._attempt_failed(t, message),
    worker = null, lease_token = null, lease_until = null, updated_at = now(),
    -- If the worker survived this suspect and went on to another, it is a suspect no more.
    suspect = taskledger._strikes_left(t.id) <= 1 and not (t.suspect and t.lease_token < last_suspect),
    queued_at = t.created_at
  where t.id = task.id;
  if spared or not last_attempt then
    return true;
  end if;
  update taskledger.tasks t set status = 'failed', status_message = message where t.id = task.id;
  return false;
end $$;

comment on function taskledger._record_lapse is
  'Internal: queues a task whose lease has lapsed, or fails it.';

-- sql/functions/queue/sweep/recover_leases.sql
-- A dead worker's leases run out at different times. They are recovered together, when the last
-- has, so that each task knows whether it shared the lapse. `spared` names workers known to live.
create or replace function taskledger._recover_leases(batch_size integer, spared text[])
returns table (id uuid, tool text, attempt integer, retrying boolean)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  holder record;
begin
  perform taskledger._act_as('sweeper');
  for holder in
    select h.*, w.alive_until - taskledger._ms(w.lease_ms) as seen_at
    from (
      select t.worker, count(*) as held, min(t.lease_until) as first_lapse,
        max(t.lease_until) as last_lapse, max(t.lease_token) filter (where t.suspect) as last_suspect
      from taskledger.tasks t
      where t.worker is not null and t.worker <> all (spared)
      group by t.worker
    ) as h
    left join taskledger.workers w on w.id = h.worker
    where h.first_lapse < now()
  loop
    continue when holder.last_lapse >= now() and holder.seen_at <= holder.first_lapse;
    for id, tool, attempt in
      select t.id, t.tool, t.attempt from taskledger.tasks t
      where t.worker is not null and (t.worker = holder.worker) is true and t.lease_until < now()
      -- One task left over for the next batch would seem to have been alone.
      limit batch_size + (holder.held = batch_size + 1)::integer
      for no key update skip locked
    loop
      retrying := taskledger._record_lapse(id, holder.held > 1, holder.last_suspect);
      return next;
    end loop;
  end loop;
  delete from taskledger.workers w where w.id in (
    select gone.id from taskledger.workers gone where gone.alive_until < now() - interval '1 hour'
    for update skip locked);
end $$;

comment on function taskledger._recover_leases(integer, text[]) is
  'Internal: takes tasks back from dead workers.';

-- sql/functions/queue/walk_lanes.sql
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
        bool_or(r.room <= 0 and r.by is null)
      into room, rooms, retry_ms, all_full
      from taskledger._rooms(limits, running, owner, key) as r;
    end if;
    turn := turn + (room > 0)::integer;
    return next;
  end loop;
end $$;

comment on function taskledger._walk_lanes is
  'Internal: one tool''s lanes that have room, in turn.';

-- sql/functions/replay/commit_step.sql
-- Returns false when the lease is lost or the step is stored already: the caller must roll back.
create or replace function taskledger._commit_step(
  id uuid, worker text, token integer, name text, value json, seq integer, lease_ms integer
) returns boolean
language plpgsql as $$
begin
  perform taskledger._act_as(worker),
    -- A worker that freezes before its commit must not keep the task's row locked for good.
    set_config('idle_in_transaction_session_timeout', lease_ms::text, true);
  perform from taskledger.tasks t
  where t.id = _commit_step.id
    and taskledger._holds(t.worker, t.lease_token, _commit_step.worker, token)
  for no key update;
  if found then
    insert into taskledger.task_steps (task_id, kind, name, state, value, seq, settled_at)
    values (id, 'step', name, 'done', value, seq, now())
    on conflict do nothing;
  end if;
  return found;
end $$;

comment on function taskledger._commit_step is
  'Internal: stores a step inside the author''s own transaction, under the fence.';

-- sql/functions/replay/copy_journal.sql
create or replace function taskledger._copy_journal(from_id uuid, to_id uuid) returns void
language plpgsql as $$
declare
  -- A resumed parent may call its child in another way. An approval then counts as a plain answer,
  -- and so the approvers are asked again.
  same_call boolean := (
    select count(distinct (tool, arguments::text)) = 1 from taskledger.tasks
    where id in (from_id, to_id));
begin
  insert into taskledger.task_steps (
    task_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, approvers
  )
  select to_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, case when same_call then approvers end
  from taskledger.task_steps
  where task_id = from_id and not blamed and (state in ('done', 'timed_out') or kind = 'sleep')
    -- The handler never saw the outcome of such children, so it cannot have branched on it.
    and not (kind = 'children' and seq is null and request ->> 'mode' <> 'start');

  insert into taskledger.task_messages (task_id, sent_at, value)
  select to_id, sent_at, value from taskledger.task_messages where task_id = from_id order by id;

  perform taskledger._copy_files(from_id, to_id);

  if (select has_children from taskledger.tasks where id = from_id) then
    perform taskledger._cancel_children(from_id, null, wait => true);
    insert into taskledger.child_outcomes (task_id, child_id, index, name, status, failure, result)
    select to_id, child_id, index, name, status, failure, result
    from taskledger.child_outcomes where task_id = from_id;
    update taskledger.tasks set has_children = true where id = to_id;
  end if;
end $$;

comment on function taskledger._copy_journal is
  'Internal: gives a resumed task what the task before it had stored.';

-- sql/functions/replay/open_waits.sql
create or replace function taskledger._open_waits(id uuid, waits json) returns void
language plpgsql as $$
declare
  root uuid := (select t.root_id from taskledger.tasks t where t.id = _open_waits.id);
begin
  insert into taskledger.task_steps as s
    (task_id, kind, name, state, message, request, wake_at, approvers, root_id)
  select id, w.kind, w.name, 'waiting', w.message, w.request::json, now() + taskledger._ms(w.ms),
    w.approvers, case w.kind when 'question' then root end
  from json_to_recordset(waits)
    as w (kind text, name text, message text, request text, ms float8, approvers text)
  -- An answer that the owner gave up front does not count as an approval, so ask again.
  on conflict (task_id, kind, name) do update
  set state = 'waiting', value = null, settled_at = null, settled_by = null,
    message = excluded.message, request = excluded.request, wake_at = excluded.wake_at,
    approvers = excluded.approvers
  where excluded.approvers is not null and s.approvers is null;
end $$;

comment on function taskledger._open_waits is
  'Internal: records the waits that a handler has begun.';

-- sql/functions/replay/park_on.sql
-- Whatever parks or wakes a task holds the lock on its row, so neither can miss the other.
create or replace function taskledger._park_on(id uuid, kinds text[], names text[]) returns void
language plpgsql as $$
declare
  pending record;
  shown record;
begin
  -- A question that the handler has stopped asking would keep the task input_required for good.
  delete from taskledger.task_steps s
  where s.task_id = id and s.kind = 'question' and s.state = 'waiting' and s.name <> all (names);

  select
    min(w.wake_at) as wake_at,
    case
      when bool_or(w.kind = 'question') then 'answer'
      when bool_or(w.kind = 'signal') then 'signal'
      when bool_or(w.kind = 'message') then 'message'
      when bool_or(w.kind = 'children') then 'children'
      when bool_or(w.kind = 'failure') then 'backoff'
      else 'sleep'
    end as waiting_for,
    string_agg(w.message, ' | ' order by w.n) filter (where w.n <= 10) as message
  into pending
  from taskledger._waits(id, kinds, names) w;
  select * into shown from taskledger._status_from_questions(id);

  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    status = shown.status, asked_at = shown.asked_at,
    status_message = coalesce(shown.message, case
      -- Progress from this run says more than the name of a sleep.
      when pending.waiting_for in ('sleep', 'children') and t.progress_at = t.updated_at
        and t.status = 'working' and t.asked_at is null then t.status_message
      else pending.message
    end),
    wake_at = pending.wake_at,
    waiting_for = pending.waiting_for
  where t.id = _park_on.id;
end $$;

comment on function taskledger._park_on is
  'Internal: frees a task from its worker until one of its waits ends.';

-- sql/functions/replay/signal.sql
create or replace function taskledger.signal(id uuid, name text, value json) returns boolean
language plpgsql as $$
begin
  value := coalesce(value, 'null');
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  elsif taskledger._end_wait(id, 'signal', name, value) then
    return true;
  end if;
  -- A signal that comes before its wait is kept.
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at)
  values (id, 'signal', name, 'done', value, now())
  on conflict do nothing;
  return found;
end $$;

comment on function taskledger.signal(uuid, text, json) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value jsonb) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, jsonb) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value text default null) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, text) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

-- sql/functions/replay/wake.sql
-- A task stays input_required, even while it replays, until its last question is settled.
create or replace function taskledger._wake(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    queued_at = now(), wake_at = null, waiting_for = null, updated_at = now()
  from taskledger._status_from_questions(_wake.id) as shown
  where t.id = _wake.id and t.waiting_for not in ('outside', 'turn')
    and (t.waiting_for <> 'retry_after' or t.wake_at <= now());
  if found then
    return;
  end if;

  -- A start time or a backoff is over only when it is due.
  update taskledger.tasks t set queued_at = now(), wake_at = null, updated_at = now()
  where t.id = _wake.id and t.waiting_for is null and t.wake_at <= now();
  perform taskledger._show_questions(t.id) from taskledger.tasks t
  where t.id = _wake.id and t.waiting_for is distinct from 'outside';
end $$;

comment on function taskledger._wake is
  'Internal: queues a parked task again.';

-- sql/functions/replay/wake_due.sql
-- Returns the milliseconds until the next timer is due.
create or replace function taskledger._wake_due(actor text, out woken uuid[], out next_ms float8)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  perform taskledger._act_as(actor);
  perform taskledger._follow_up(array(select distinct f.task_id from taskledger.follow_ups f limit 500));

  woken := array(
    select t.id from taskledger.tasks t
    where t.wake_at <= now()
    order by t.wake_at
    limit 500
    for no key update skip locked);

  if cardinality(woken) > 0 then
    perform taskledger._time_out(s.task_id, s.kind, s.name) from taskledger.task_steps s
    where s.task_id = any (woken) and s.state = 'waiting' and s.wake_at <= now();
    perform taskledger._wake(id) from unnest(woken) as id;
  end if;

  select extract(epoch from min(t.wake_at) - clock_timestamp()) * 1000 into next_ms
  from taskledger.tasks t
  where t.wake_at > case when cardinality(woken) = 500 then '-infinity' else now() end;
end $$;

comment on function taskledger._wake_due is
  'Internal: wakes the tasks whose time has come.';

-- sql/functions/replay/write_journals.sql
-- The arrays hold one entry each, with its lease. Returns the places of those stored. An entry
-- comes again when a reply is lost, and then a step keeps its first value.
create or replace function taskledger._write_journals(
  worker_id text, ids uuid[], tokens integer[], kinds text[], names text[], seqs integer[],
  contents text[], failures text[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  saved integer[];
begin
  perform taskledger._act_as(worker_id);
  with held as materialized (
    select e.*, e.failure::jsonb as how
    from unnest(ids, tokens, kinds, names, seqs, contents, failures)
        with ordinality as e (id, token, kind, name, seq, content, failure, n),
      taskledger._lock_held(e.id, worker_id, e.token)
  ),
  written as (
    insert into taskledger.task_steps as s
      (task_id, kind, name, seq, value, state, tries, blamed, message, wake_at, settled_at)
    select id, kind, name, seq, content::json, coalesce(how ->> 'state', 'done'),
      (how ->> 'tries')::integer, how ->> 'blamed' is not null, how ->> 'message',
      now() + taskledger._ms(coalesce((how ->> 'afterMs')::float8, case when how ? 'backoffMs' then
        taskledger._backoff_ms((how ->> 'backoffMs')::float8, (how ->> 'tries')::integer - 1) end)),
      now()
    from held
    on conflict (task_id, kind, name) do update
    set seq = excluded.seq, state = excluded.state, blamed = excluded.blamed,
      tries = coalesce(excluded.tries, s.tries), message = coalesce(excluded.message, s.message),
      wake_at = excluded.wake_at,
      value = case s.kind when 'failure' then coalesce(excluded.value, s.value) else s.value end
  )
  select coalesce(array_agg(n), '{}') into saved from held;
  return saved;
end $$;

comment on function taskledger._write_journals is
  'Internal: stores steps and failures, with their places in the order.';

-- sql/functions/schedules/advance_schedules.sql
-- Processes work out the times, with no lock held. Several may send the same ones, and next_at
-- only moves forward, so the first to lock a row is the only one to start its task.
create or replace function taskledger._advance_schedules(times json) returns integer
language plpgsql set enable_seqscan = off set enable_mergejoin = off set enable_hashjoin = off
set jit = off as $$
declare
  moved record;
begin
  perform taskledger._act_as('scheduler');
  with locked as materialized (
    select s.name, g.*, g."dueAt" >= s.next_at as due, s.held_up
    from json_to_recordset(times) as g (
      schedule text, cron text, "timeZone" text, "dueAt" timestamptz, "nextAt" timestamptz,
      problem text)
    cross join lateral (
      select s.name, s.next_at, taskledger._is_held_up(s) as held_up
      from taskledger.schedules s
      where s.name = g.schedule and (s.cron, s.time_zone) = (g.cron, g."timeZone")
        and not s.paused and s.next_at < coalesce(g."nextAt", 'infinity')
      for no key update skip locked
    ) as s
  ),
  advanced as (
    update taskledger.schedules s
    set next_at = l."nextAt", problem = l.problem,
      skipped_at = case when l.due and l.held_up then l."dueAt" else s.skipped_at end
    from locked l where s.name = l.name
    returning s.name, l."dueAt", l.due and not l.held_up as runs
  )
  select count(*) as schedules, array_agg(name) filter (where runs) as names,
    array_agg("dueAt") filter (where runs) as times
  into moved from advanced;

  if moved.names is not null then
    perform taskledger._start_runs(moved.names, moved.times);
  end if;
  return moved.schedules;
end $$;

comment on function taskledger._advance_schedules is
  'Internal: starts the tasks that are due, and moves their schedules on.';

-- sql/functions/schedules/remove_retired.sql
-- Until then a retired schedule keeps its pause and its missed time, for a process that comes back.
create or replace function taskledger._remove_retired_schedules() returns void
language plpgsql as $$
begin
  perform taskledger._act_as('scheduler');
  delete from taskledger.schedule_declarations where alive_until < now() - interval '7 days';
  if found then
    delete from taskledger.schedules s
    where s.declared_in <> '{}' and not exists (
      select from taskledger.schedule_declarations d where d.id = any (s.declared_in));
  end if;
end $$;

comment on function taskledger._remove_retired_schedules is
  'Internal: removes the schedules that no process has declared for a week.';

-- sql/functions/task/after_end.sql
-- A task ends by many paths, a bare UPDATE among them, so what must follow hangs here. Nothing in
-- it waits for a lock: a row that cannot be had is left in follow_ups.
create or replace function taskledger._after_end() returns trigger
language plpgsql set enable_nestloop = off set jit = off as $$
declare
  ended record;
begin
  -- Most statements have no such row, and should not pay for the join below.
  if not exists (
    select from new_rows n where n.finished_at is not null
      and (n.root_id is not null or n.has_children or n.status = 'failed' or n.is_error)
  ) then
    return null;
  end if;

  select
    array_agg(n.id) filter (where n.root_id is not null) as children,
    array_agg(o.waiting_for = 'turn') filter (where n.root_id is not null) as unstarted,
    array_agg(n.id) filter (where n.has_children) as parents,
    array_agg(n.root_id) filter (where n.root_id is not null and o.asked_at is not null) as roots,
    array_agg(n.id) filter (where (n.status = 'failed' or n.is_error) and n.alert_for is null)
      as failed
  into ended
  from new_rows n join old_rows o using (id)
  where n.finished_at is not null and o.finished_at is null;

  perform taskledger._follow_ends(
    ended.children, ended.unstarted, ended.parents || ended.roots, ended.failed);
  return null;
end $$;

comment on function taskledger._after_end is
  'Internal: does all that follows from the end of a task.';

-- Named to fire after the history's triggers, so that a task's end is recorded before its effects.
create or replace trigger then_after_end after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._after_end();

-- sql/functions/task/change_status.sql
-- For work that is done elsewhere, and reports how it is going. Returns false if the task had
-- already finished.
create or replace function taskledger._change_status(id uuid, status text, message text, result json)
returns boolean
language plpgsql as $$
begin
  if status = 'cancelled' and message is null then
    return taskledger.cancel(id);
  elsif status not in ('working', 'input_required') then
    return taskledger._end_task(id, status, message, result);
  elsif (taskledger._lock_task(id)).finished_at is not null then
    return false;
  end if;
  update taskledger.tasks t
  set status = _change_status.status, status_message = coalesce(message, t.status_message),
    updated_at = now(), progress_at = clock_timestamp()
  where t.id = _change_status.id
    -- A handler's open question must stay in sight.
    and not exists (select from taskledger._questions(t.id));
  perform taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger._change_status is
  'Internal: gives a task any status, with a message and, if the status is final, a result.';

-- sql/functions/task/follow_ends.sql
-- A function of its own, because the trigger's planner settings suit only the trigger's join.
create or replace function taskledger._follow_ends(
  children uuid[], unstarted boolean[], others uuid[], failed uuid[]
) returns void
language plpgsql set enable_nestloop = on
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  parents uuid[];
begin
  if children is not null then
    parents := taskledger._record_outcomes(children, unstarted);
  end if;
  insert into taskledger.follow_ups (task_id) select distinct unnest(others);
  -- Each level of a tree nests one more trigger. Past this depth, a worker does the rest.
  if pg_trigger_depth() < 8 then
    perform taskledger._follow_up(parents || others);
  end if;
  if failed is not null then
    perform taskledger._start_alerts(failed);
  end if;
end $$;

comment on function taskledger._follow_ends is
  'Internal: tells parents, cancels children and starts onFailure tasks.';

-- sql/functions/task/guard_task.sql
create or replace function taskledger._guard_task() returns trigger
language plpgsql as $$
declare
  result jsonb;
begin
  if new.id <> old.id then
    raise exception 'The id of task % cannot be changed', old.id using errcode = 'TL409';
  end if;

  if old.finished_at is not null then
    if (new.status, new.is_error, new.finished_at, new.result::text, new.error::text)
      is distinct from (old.status, old.is_error, old.finished_at, old.result::text, old.error::text)
    then
      raise exception 'Task % is %, which is final', old.id, old.status
        using errcode = 'TL409', hint = 'taskledger.retry(id) starts a new task like it.';
    end if;
    new.expired := new.expired and coalesce(new.expires_at <= now(), false);
    return new;
  end if;

  -- Whoever sets a final status, even with a bare UPDATE, has the other columns set to match.
  new.finished_at := now();
  new.expires_at := now() + taskledger._ms(new.ttl_ms);
  if new.updated_at = old.updated_at then
    new.updated_at := now();
  end if;
  new.queued_at := null;
  new.wake_at := null;
  new.waiting_for := null;
  new.asked_at := null;
  new.worker := null;
  new.lease_token := null;
  new.lease_until := null;
  new.result := taskledger._as_result(new.result);
  result := taskledger.readable(new.result);
  new.is_error := coalesce(result -> 'isError' = 'true', false);
  if new.is_error then
    new.status_message := coalesce(
      new.status_message, left(result #>> '{content,0,text}', 1000), 'The tool reported an error');
  end if;
  -- A worker counts the failure and sets last_error itself, with the error's causes.
  if (new.is_error or new.status = 'failed') and new.failures = old.failures then
    new.last_error := coalesce(new.status_message, new.last_error);
  end if;
  return new;
end $$;

comment on function taskledger._guard_task is
  'Internal: keeps a final task final, and completes the row of one that finishes.';

create or replace trigger guard before update on taskledger.tasks
for each row
when (
  old.finished_at is not null
  or new.id <> old.id
  or (new.finished_at is null and new.status in ('completed', 'failed', 'cancelled'))
)
execute function taskledger._guard_task();

-- sql/functions/task/insert_tasks.sql
-- Payloads travel as JSON text inside a string, since json_to_recordset rejects some JSON.
-- With a `parent`, they are its children, and inherit what they leave out.
create or replace function taskledger._insert_tasks(
  requests json, hint boolean default false, parent taskledger.tasks default null
) returns setof taskledger.tasks
language plpgsql set plan_cache_mode = force_generic_plan as $$
begin
  if hint then
    perform taskledger._hint('queued');
  end if;
  return query
  insert into taskledger.tasks (
    id, owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
    queued_at, wake_at, waiting_for, idempotency_key, retry_of, created_by, limit_key, origin_id,
    parent_id, parent_step, parent_index, root_id, depth, alert_for, schedule, scheduled_at,
    traceparent
  )
  select
    coalesce(r.id, taskledger._new_id()), coalesce(r.owner, parent.owner),
    coalesce(r.scopes, parent.scopes, '{}'), r.tool, r.arguments::json,
    coalesce(r.priority, policy.priority),
    -- 24 days is about the longest delay that a JavaScript client's timer can hold.
    least(greatest(coalesce(r."ttlMs", policy.ttl_ms), 1000), 24 * 86400000),
    coalesce(r."pollIntervalMs", policy.poll_interval_ms),
    least(greatest(now(), r."runAt") + taskledger._ms(policy.deadline_ms), parent.deadline_at),
    case when r.external or r."awaitsTurn" or r."runAt" > now() then null else now() end,
    case when r."runAt" > now() then r."runAt" end,
    case when r.external then 'outside' when r."awaitsTurn" then 'turn' end,
    r."idempotencyKey", r."retryOf", coalesce(r.actor, parent.worker),
    case when tool.limits is null then ''
      else taskledger._limit_key(tool.limits::jsonb, r.arguments::json) end,
    r."originId", parent.id, r.step, r.index,
    case when r.step is not null then coalesce(parent.root_id, parent.id) end,
    case when parent.id is not null then coalesce(parent.depth, 0) + 1 end,
    coalesce(r."alertFor", parent.alert_for), r.schedule, r."scheduledAt", r.traceparent
  from json_to_recordset(requests) as r (
    id uuid, owner text, scopes text[], tool text, arguments text, priority integer,
    "ttlMs" numeric, "pollIntervalMs" integer, "runAt" timestamptz, external boolean,
    "idempotencyKey" text, "retryOf" uuid, actor text, "originId" uuid, step text,
    index integer, "awaitsTurn" boolean, "alertFor" uuid, schedule text, "scheduledAt" timestamptz,
    traceparent text
  )
  cross join lateral taskledger._policy(r.tool) as policy
  left join taskledger.tools tool on tool.name = r.tool
  on conflict (owner, tool, idempotency_key) where idempotency_key is not null and not expired
  do nothing
  returning *;
end $$;

comment on function taskledger._insert_tasks(json, boolean, taskledger.tasks) is
  'Internal: creates a batch of tasks.';

-- sql/functions/task/submit.sql
-- A function that returns a task's row fails if the table gains a column while it waits for a lock.
-- The caller's transaction cannot be tried again from here, so this waits for a migration first.
create or replace function taskledger._submit_in_transaction(request json) returns uuid
language plpgsql as $$
begin
  lock table taskledger.tasks in row exclusive mode;
  perform taskledger._hint('queued');
  return (taskledger._submit(request)).id;
end $$;

comment on function taskledger._submit_in_transaction is
  'Internal: creates one task in the caller''s own transaction.';

-- Functions that take a payload come in three forms: json, jsonb, and text, which is what an
-- uncast literal or parameter picks.
create or replace function taskledger.submit(
  tool text, arguments text default '{}', owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language plpgsql as $$
begin
  return taskledger._submit_in_transaction(json_build_object(
    'tool', tool, 'arguments', arguments, 'owner', owner, 'idempotencyKey', idempotency_key,
    'runAt', run_at, 'priority', priority, 'scopes', scopes));
end $$;

comment on function taskledger.submit(text, text, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task.';

create or replace function taskledger.submit(
  tool text, arguments json, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

comment on function taskledger.submit(text, json, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task.';

create or replace function taskledger.submit(
  tool text, arguments jsonb, owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language sql
return taskledger.submit(tool, arguments::text, owner, idempotency_key, run_at, priority, scopes);

comment on function taskledger.submit(text, jsonb, text, text, timestamptz, integer, text[]) is
  'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task.';

-- sql/functions/task/submit_one.sql
-- One task, with what a batch cannot do: an idempotency key, a limit, answers given up front.
create or replace function taskledger._submit(request json) returns taskledger.tasks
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

  -- The loop repeats only if another transaction has just inserted the same idempotency key.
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
    perform taskledger._act_as(r.actor);
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
    select task.id, 'question', key, 'done', value::json, now(), r.actor
    from json_each_text(r.answers);
  end if;
  return task;
end $$;

comment on function taskledger._submit is
  'Internal: creates one task, under an idempotency key or a limit.';

drop function
  taskledger._asking(uuid),
  taskledger._claim(text,integer,integer,integer,text[],text[],text,boolean),
  taskledger._claim_tasks(text,integer,integer,integer,text[],jsonb,text,jsonb,boolean,integer),
  taskledger._fail_attempt(uuid,text,integer,text,json,boolean),
  taskledger._lanes(text[],integer[],text[]),
  taskledger._lock_attempt(uuid,text,integer),
  taskledger._open_questions(uuid),
  taskledger._park(uuid,text,integer,json,boolean),
  taskledger._pick(jsonb),
  taskledger._pick_suspect(text[]),
  taskledger._recover_leases(integer),
  taskledger._save_step(uuid,text,integer,text,json),
  taskledger._set_status(uuid,text,text),
  taskledger._settle(uuid,text,text,json),
  taskledger._strikes(uuid),
  taskledger._use_up_attempt(uuid,text,json,boolean,boolean);
