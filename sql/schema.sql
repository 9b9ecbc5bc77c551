-- The schema as the migrations leave it. `npm run migration` writes this file.

CREATE SCHEMA taskledger;

COMMENT ON SCHEMA taskledger IS 'Durable MCP tasks. Start with task_overview, queue_stats and history(id). Functions whose names begin with _ are internal.';

CREATE FUNCTION taskledger._act_as(actor text) RETURNS text
    LANGUAGE sql
    RETURN set_config('taskledger.actor'::text, actor, true);

COMMENT ON FUNCTION taskledger._act_as(actor text) IS 'Internal: sets the name that the history gives to the rest of this transaction.';

CREATE FUNCTION taskledger._actor() RETURNS text
    LANGUAGE sql STABLE
    RETURN COALESCE(NULLIF(current_setting('taskledger.actor'::text, true), ''::text), 'sql'::text);

COMMENT ON FUNCTION taskledger._actor() IS 'Internal: the name that the history gives to this transaction.';

CREATE FUNCTION taskledger._new_id() RETURNS uuid
    LANGUAGE sql
    RETURN (encode(set_bit(set_bit(OVERLAY(uuid_send(gen_random_uuid()) PLACING SUBSTRING(int8send((floor((EXTRACT(epoch FROM clock_timestamp()) * (1000)::numeric)))::bigint) FROM 3) FROM 1 FOR 6), (52)::bigint, 1), (53)::bigint, 1), 'hex'::text))::uuid;

COMMENT ON FUNCTION taskledger._new_id() IS 'Internal: a new task id.';

CREATE TABLE taskledger.tasks (
    id uuid DEFAULT taskledger._new_id() NOT NULL,
    owner text DEFAULT 'local'::text NOT NULL,
    tool text NOT NULL,
    status text DEFAULT 'working'::text NOT NULL,
    status_message text,
    attempt integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    lapses integer DEFAULT 0 NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    lease_token integer,
    poll_interval_ms integer DEFAULT 1000 NOT NULL,
    is_error boolean DEFAULT false NOT NULL,
    suspect boolean DEFAULT false NOT NULL,
    expired boolean DEFAULT false NOT NULL,
    ttl_ms bigint,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    updated_at timestamp with time zone DEFAULT now() NOT NULL,
    queued_at timestamp with time zone DEFAULT now(),
    wake_at timestamp with time zone,
    lease_until timestamp with time zone,
    deadline_at timestamp with time zone,
    finished_at timestamp with time zone,
    expires_at timestamp with time zone,
    progress double precision,
    total double precision,
    progress_at timestamp with time zone,
    worker text,
    waiting_for text,
    last_error text,
    created_by text,
    idempotency_key text,
    retry_of uuid,
    scopes text[] DEFAULT '{}'::text[] NOT NULL,
    arguments json DEFAULT '{}'::json NOT NULL,
    result json,
    error json,
    runs integer DEFAULT 0 NOT NULL,
    limit_key text DEFAULT ''::text NOT NULL,
    has_children boolean DEFAULT false NOT NULL,
    origin_id uuid,
    parent_id uuid,
    parent_step text,
    parent_index integer,
    root_id uuid,
    depth integer,
    alert_for uuid,
    schedule text,
    scheduled_at timestamp with time zone,
    traceparent text,
    asked_at timestamp with time zone,
    from_step text,
    deadline_credit double precision,
    clock_stopped_at timestamp with time zone,
    tree_id uuid,
    has_messages boolean,
    lease_copied boolean,
    has_undo boolean,
    undo_of uuid,
    undo_closed boolean,
    undo_waits boolean,
    sent_key text,
    unique_key text,
    started_by text[],
    hook_for uuid,
    reported_steps json,
    held_for text,
    edits integer,
    CONSTRAINT state_fits_status CHECK (
CASE
    WHEN (status = ANY (ARRAY['working'::text, 'input_required'::text])) THEN ((num_nonnulls(finished_at, expires_at, result, error) = 0) AND (NOT expired) AND (num_nonnulls(queued_at, wake_at, worker) <= 1))
    ELSE ((finished_at IS NOT NULL) AND (num_nonnulls(queued_at, wake_at, worker) = 0))
END),
    CONSTRAINT status_is_known CHECK ((status = ANY (ARRAY['working'::text, 'input_required'::text, 'completed'::text, 'failed'::text, 'cancelled'::text])))
)
WITH (fillfactor='85', autovacuum_vacuum_scale_factor='0.01', autovacuum_vacuum_threshold='5000', autovacuum_analyze_scale_factor='0.02', vacuum_index_cleanup='on');

COMMENT ON TABLE taskledger.tasks IS 'One row for each task, until its TTL and the retention period have both passed.';

COMMENT ON COLUMN taskledger.tasks.id IS 'A UUIDv7, so ids sort by creation.';

COMMENT ON COLUMN taskledger.tasks.owner IS 'The caller that the task belongs to. With authentication off it is "local".';

COMMENT ON COLUMN taskledger.tasks.tool IS 'The name of the tool.';

COMMENT ON COLUMN taskledger.tasks.status IS 'working, input_required, completed, failed or cancelled. The last three are final.';

COMMENT ON COLUMN taskledger.tasks.status_message IS 'The latest progress message, open question or cause of failure, as clients see it.';

COMMENT ON COLUMN taskledger.tasks.attempt IS 'The number of the latest attempt. It is 0 before the first.';

COMMENT ON COLUMN taskledger.tasks.failures IS 'How many attempts have been used up, by a throw or by a lapsed lease.';

COMMENT ON COLUMN taskledger.tasks.lapses IS 'How many of those were lapsed leases.';

COMMENT ON COLUMN taskledger.tasks.priority IS 'Higher starts first, among one owner''s tasks.';

COMMENT ON COLUMN taskledger.tasks.lease_token IS 'With worker, the fencing token that each write of the running attempt must show.';

COMMENT ON COLUMN taskledger.tasks.poll_interval_ms IS 'How often clients are asked to poll.';

COMMENT ON COLUMN taskledger.tasks.is_error IS 'The result has isError set. 2025 clients see such a task as failed.';

COMMENT ON COLUMN taskledger.tasks.suspect IS 'It may have killed a worker, so it starts with a worker to itself.';

COMMENT ON COLUMN taskledger.tasks.expired IS 'A sweeper has seen expires_at pass. Reads go by expires_at itself.';

COMMENT ON COLUMN taskledger.tasks.ttl_ms IS 'How long clients can read the task after it finishes. Null is unlimited.';

COMMENT ON COLUMN taskledger.tasks.created_at IS 'When the task was created.';

COMMENT ON COLUMN taskledger.tasks.updated_at IS 'When something that clients see last changed.';

COMMENT ON COLUMN taskledger.tasks.queued_at IS 'Since when it has been ready for a worker. Null when it is not.';

COMMENT ON COLUMN taskledger.tasks.wake_at IS 'When its start time, backoff, sleep or time-out is due.';

COMMENT ON COLUMN taskledger.tasks.lease_until IS 'When the running attempt is given up, unless its worker renews the lease.';

COMMENT ON COLUMN taskledger.tasks.deadline_at IS 'When it fails if it is still unfinished. Null on a task made by drizzleTaskAdapter, which counts the TTL from creation.';

COMMENT ON COLUMN taskledger.tasks.finished_at IS 'When the status became final.';

COMMENT ON COLUMN taskledger.tasks.expires_at IS 'When it disappears for MCP clients. It is set when the task finishes.';

COMMENT ON COLUMN taskledger.tasks.progress IS 'The latest progress that the handler reported.';

COMMENT ON COLUMN taskledger.tasks.total IS 'What progress counts up to, if that is known.';

COMMENT ON COLUMN taskledger.tasks.progress_at IS 'When progress was last reported.';

COMMENT ON COLUMN taskledger.tasks.worker IS 'The worker that holds it now.';

COMMENT ON COLUMN taskledger.tasks.waiting_for IS 'What a parked task waits for: sleep, signal, answer, message, children, its turn in a map, a step''s backoff, retry_after, an outside worker, earlier work that must stop or be undone first, or, when it has diverged, code that fits.';

COMMENT ON COLUMN taskledger.tasks.last_error IS 'The latest error of any attempt.';

COMMENT ON COLUMN taskledger.tasks.created_by IS 'The actor that created it, unless that was plain SQL.';

COMMENT ON COLUMN taskledger.tasks.idempotency_key IS 'A repeated start with this key, owner and tool returns this task.';

COMMENT ON COLUMN taskledger.tasks.retry_of IS 'The finished task that this one repeats.';

COMMENT ON COLUMN taskledger.tasks.scopes IS 'The creator''s scopes, which each attempt gets in ctx.auth.';

COMMENT ON COLUMN taskledger.tasks.arguments IS 'The arguments, exactly as they came. Query them through taskledger.readable().';

COMMENT ON COLUMN taskledger.tasks.result IS 'The tool result, exactly as it came. Query it through taskledger.readable().';

COMMENT ON COLUMN taskledger.tasks.error IS 'The JSON-RPC error of a task whose handler threw for good.';

COMMENT ON COLUMN taskledger.tasks.runs IS 'How many times a worker has claimed it.';

COMMENT ON COLUMN taskledger.tasks.limit_key IS 'The arguments that its tool has limits by, as JSON. Empty when there are none.';

COMMENT ON COLUMN taskledger.tasks.has_children IS 'It has started child tasks, or kept those of a task that it resumes.';

COMMENT ON COLUMN taskledger.tasks.origin_id IS 'On a resumed task, the first task of its line, whose idempotency keys it keeps.';

COMMENT ON COLUMN taskledger.tasks.parent_id IS 'The task whose ctx.call, ctx.map or ctx.start made it.';

COMMENT ON COLUMN taskledger.tasks.parent_step IS 'The name of the ctx.call or ctx.map that waits for it. Null after ctx.start.';

COMMENT ON COLUMN taskledger.tasks.parent_index IS 'Its place in that ctx.map, from 0.';

COMMENT ON COLUMN taskledger.tasks.root_id IS 'The topmost task that waits for it, whose client gets its questions.';

COMMENT ON COLUMN taskledger.tasks.depth IS 'How many ancestors it has. Null when it has none.';

COMMENT ON COLUMN taskledger.tasks.alert_for IS 'The failed task for which onFailure started this one, or an ancestor of it.';

COMMENT ON COLUMN taskledger.tasks.schedule IS 'The schedule that started it.';

COMMENT ON COLUMN taskledger.tasks.scheduled_at IS 'The time that its schedule started it for.';

COMMENT ON COLUMN taskledger.tasks.traceparent IS 'The W3C trace context that its attempts continue.';

COMMENT ON COLUMN taskledger.tasks.asked_at IS 'Set while its status message shows open questions or a divergence, its own or its children''s: when the first began.';

COMMENT ON COLUMN taskledger.tasks.from_step IS 'The step or wait from which this resume was told to start again.';

COMMENT ON COLUMN taskledger.tasks.deadline_credit IS 'Seconds still to be added to deadline_at, less the total time that its tool has ever been paused. Null if the deadline was set by its tool or by hand.';

COMMENT ON COLUMN taskledger.tasks.clock_stopped_at IS 'While it is parked: since when that time is left out of its deadline.';

COMMENT ON COLUMN taskledger.tasks.tree_id IS 'Its topmost ancestor, whether or not that waits for it.';

COMMENT ON COLUMN taskledger.tasks.has_messages IS 'A message has been sent to it.';

COMMENT ON COLUMN taskledger.tasks.lease_copied IS 'It has run a repeatable read or serializable transaction, so lease_copies may have its lease.';

COMMENT ON COLUMN taskledger.tasks.has_undo IS 'It has begun a step that has an undo, so a bad end starts a task that undoes it.';

COMMENT ON COLUMN taskledger.tasks.undo_of IS 'The task whose steps this one undoes.';

COMMENT ON COLUMN taskledger.tasks.undo_closed IS 'On an undo that has failed: it has been retried, or an operator has given it up.';

COMMENT ON COLUMN taskledger.tasks.undo_waits IS 'It works for a ctx.call that has an undo, which must not start while its code runs.';

COMMENT ON COLUMN taskledger.tasks.sent_key IS 'For a unique tool, a hash of the arguments that it goes by, as they were sent. An equal start joins this task.';

COMMENT ON COLUMN taskledger.tasks.unique_key IS 'The same after the schema''s defaults and without what it strips, if the start came through a process that has the tool.';

COMMENT ON COLUMN taskledger.tasks.started_by IS 'The operators who scheduled, ran, retried or resumed it, or a task that it stems from. They cannot approve it.';

COMMENT ON COLUMN taskledger.tasks.hook_for IS 'For a hook''s task, the task whose event it is for.';

COMMENT ON COLUMN taskledger.tasks.reported_steps IS 'The steps that a run was last seen in. The view running_steps has those that it is still in.';

COMMENT ON COLUMN taskledger.tasks.held_for IS 'The row of rate_buckets that it waits for. Claims do not look at the task meanwhile.';

COMMENT ON COLUMN taskledger.tasks.edits IS 'How often an edit or an erasure has changed what its handler would see in a replay.';

CREATE FUNCTION taskledger._adopt(parent taskledger.tasks, name text, indexes integer[], children uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  root uuid := coalesce(parent.root_id, parent.id);
  family uuid[] := array(
    with recursive awaited (id) as (
      select unnest(children)
      union all
      select c.id from awaited cross join lateral (
        select t.id from taskledger.tasks t
        where t.parent_id = awaited.id and t.parent_step is not null and t.finished_at is null offset 0
      ) as c
    )
    select id from awaited);
begin
  update taskledger.tasks t
  set parent_id = parent.id, parent_step = name, parent_index = c.index, root_id = root,
    depth = coalesce(parent.depth, 0) + 1
  from unnest(children, indexes) as c (id, index) where t.id = c.id;
  update taskledger.tasks t set root_id = root
  where t.id = any (family) and t.root_id is distinct from root;
  update taskledger.task_steps s set root_id = root
  where s.task_id = any (family) and s.kind = 'question' and s.state = 'waiting';

  -- The new ancestors of a diverged task get back only the time that it stays diverged from now on.
  update taskledger.divergences d
  set root_id = root, (held_ids, deadlines) = (
    select d.held_ids || array_agg(w.id), d.deadlines || array_agg(w.deadline_at - (now() - d.since))
    from taskledger._awaiting(parent.id) w)
  where d.task_id = any (family);
  insert into taskledger.follow_ups (task_id) values (root);
end $$;

COMMENT ON FUNCTION taskledger._adopt(parent taskledger.tasks, name text, indexes integer[], children uuid[]) IS 'Internal: makes unfinished tasks the children that a call or map waits for.';

CREATE FUNCTION taskledger._advance_schedules(times json) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_hashjoin TO 'off'
    SET jit TO 'off'
    AS $$
declare
  moved record;
  started integer := 0;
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
    select count(*) into started from taskledger._start_runs(moved.names, moved.times);
  end if;
  if started > 0 then
    perform taskledger._hint('queued');
  end if;
  return moved.schedules - coalesce(cardinality(moved.names), 0) + started;
end $$;

COMMENT ON FUNCTION taskledger._advance_schedules(times json) IS 'Internal: starts the tasks that are due, and moves their schedules on.';

CREATE FUNCTION taskledger._after_end() RETURNS trigger
    LANGUAGE plpgsql
    SET enable_nestloop TO 'off'
    SET jit TO 'off'
    AS $$
declare
  ended record;
begin
  -- Most statements have no such row, and should not pay for the join below.
  if not exists (
    select from new_rows n where n.finished_at is not null
      and (n.root_id is not null or n.has_children or n.status = 'failed' or n.is_error
        or n.has_messages or (n.status = 'cancelled' and (n.has_undo or n.undo_of is not null)))
  ) then
    return null;
  end if;

  select
    array_agg(n.id) filter (where n.root_id is not null) as children,
    array_agg(o.waiting_for = 'turn') filter (where n.root_id is not null) as unstarted,
    array_agg(n.id) filter (where n.root_id is not null and o.waiting_for = 'diverged') as diverged,
    array_agg(n.id) filter (where n.has_children) as parents,
    array_agg(n.root_id) filter (where n.root_id is not null and o.asked_at is not null) as roots,
    array_agg(n.id) filter (where n.alert_for is null and (n.status = 'failed' or n.is_error
      or (n.status = 'cancelled' and n.undo_of is not null))) as failed,
    array_agg(n.id) filter (where n.has_messages) as with_messages,
    array_agg(n.id) filter (where n.has_undo and taskledger._is_undone(n)) as undone
  into ended
  from new_rows n join old_rows o using (id)
  where n.finished_at is not null and o.finished_at is null;

  if ended.diverged is not null then
    perform taskledger._give_time_back(id) from unnest(ended.diverged) as id;
  end if;
  perform taskledger._follow_ends(
    ended.children, ended.unstarted, ended.parents || ended.roots, ended.failed, ended.undone,
    ended.with_messages);
  return null;
end $$;

COMMENT ON FUNCTION taskledger._after_end() IS 'Internal: does all that follows from the end of a task.';

CREATE FUNCTION taskledger._after_removal() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
  needed uuid;
begin
  select o.id into needed from old_rows o
  where (o.has_undo or o.undo_of is not null) and (o.finished_at is null or exists (
    select from taskledger.tasks u where u.undo_of = o.id and u.finished_at is null))
  limit 1;
  if found then
    raise exception 'Task % cannot be removed, since its steps would never be undone. Wait until it and its undo have ended.',
      needed using errcode = 'TL409';
  end if;

  delete from taskledger.child_outcomes
  where task_id = any (array(select id from old_rows where has_children));

  insert into taskledger.child_outcomes
    (task_id, child_id, index, name, status, failure, call_hash, latest_id, origin_id, had_journal)
  select o.parent_id, o.id, o.parent_index, o.parent_step, 'cancelled', 'It was deleted',
    taskledger._call_hash(o.tool, o.arguments, o.parent_id), o.id,
    coalesce(o.origin_id, o.id),
    o.runs > 0 or o.origin_id is not null
  from old_rows o
  where o.root_id is not null and o.finished_at is null
    and (select true from taskledger.tasks p where p.id = o.parent_id)
  on conflict do nothing;

  insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
  select parent_id, parent_step, 1, (waiting_for is distinct from 'turn')::integer, parent_index
  from old_rows where root_id is not null and finished_at is null
  union all
  select unnest(array_remove(array[root_id, case when has_children then id end], null)), null, 0, 0, null
  from old_rows where finished_at is null;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._after_removal() IS 'Internal: keeps a family and an undo whole when a task is deleted.';

CREATE FUNCTION taskledger._afterword(id uuid) RETURNS text
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  t record;
  unreceived integer;
begin
  select own.id, own.owner, own.status, own.is_error, own.has_undo, own.has_children, own.has_messages
  into t from taskledger.tasks own where own.id = _afterword.id;
  unreceived := case when t.has_messages then taskledger._unreceived(t.id) end;
  return nullif(concat_ws(' ',
    case when t.has_undo then taskledger._latest_undo(t.id) ->> 'message' end,
    case when t.has_children and (t.status in ('failed', 'cancelled') or t.is_error) then (
      select format(case when u.finished_at is null then 'A child task is being undone, by the task %s.'
        else 'The undo of a child task has failed: see the task %s.' end, u.id)
      from taskledger.tasks u
      where u.owner = t.owner and taskledger._is_open_undo(u)
        and (select c.root_id = t.id from taskledger.tasks c where c.id = u.undo_of)
      limit 1) end,
    case when unreceived = 1 then '1 message was never received.'
      when unreceived > 1 then unreceived || ' messages were never received.' end), '');
end $$;

COMMENT ON FUNCTION taskledger._afterword(id uuid) IS 'Internal: sentences on the undos of a task and its children, and on the messages that it never received.';

CREATE FUNCTION taskledger._announce_worker(worker_id text, tool_names text[], slots integer, lease integer, cannot_renew boolean, claim_failure text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  insert into taskledger.workers as w (id, tools, concurrency, lease_ms, alive_until, claim_error)
  values (worker_id, tool_names, slots, lease, now() + taskledger._ms(lease), claim_failure)
  on conflict (id) do update
  set tools = excluded.tools, alive_until = excluded.alive_until, claim_error = excluded.claim_error,
    steady_from = case when cannot_renew or taskledger._is_silent(w.alive_until, w.lease_ms)
      then now() + taskledger._ms(greatest(lease / 1.5, 2000)) else w.steady_from end;
end $$;

COMMENT ON FUNCTION taskledger._announce_worker(worker_id text, tool_names text[], slots integer, lease integer, cannot_renew boolean, claim_failure text) IS 'Internal: records that a worker lives, and whether it has been away.';

CREATE FUNCTION taskledger._answer(id uuid, name text, value json, approving text, by text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  question record;
begin
  select q.task_id, q.name into question from taskledger._questions(id) q
  where q.shown_name = _answer.name;
  if not found or (taskledger._lock_task(question.task_id)).finished_at is not null then
    return false;
  end if;
  -- Under the lock, since a worker may be turning the question into one for approvers.
  perform from taskledger.task_steps s
  where (s.task_id, s.kind, s.name) = (question.task_id, 'question', question.name)
    and s.approvers is not distinct from approving;
  if not found then
    return false;
  end if;
  perform taskledger._hint('changed', id);
  return taskledger._end_wait(question.task_id, 'question', question.name, value, by);
end $$;

COMMENT ON FUNCTION taskledger._answer(id uuid, name text, value json, approving text, by text) IS 'Internal: records the answer to a question of a task, or of a child that it waits for.';

CREATE FUNCTION taskledger._append_chunk(content uuid, at bigint, bytes bytea, last boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.task_files
  set size = greatest(size, at + length(bytes)), whole = whole or last
  where content_id = content;
  if not found then
    return false;
  end if;
  insert into taskledger.file_chunks (content_id, start, data)
  select content, at, bytes where length(bytes) > 0
  on conflict do nothing;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._append_chunk(content uuid, at bigint, bytes bytea, last boolean) IS 'Internal: stores a part of an attached file, unless the file has been replaced or removed.';

CREATE FUNCTION taskledger._append_output(id uuid, worker text, token integer, write_id uuid, bytes bytea, pieces json, max_size bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  file taskledger.task_files := taskledger._lock_output(id, worker, token);
begin
  if file.content_id is null then
    return null;
  elsif file.last_write = write_id then
    return true;
  elsif file.size + length(bytes) > max_size then
    return false;
  end if;

  insert into taskledger.file_chunks (content_id, start, seq, count, step, data)
  select file.content_id, file.size + p.at, p.seq, p.count, p.step, substr(bytes, p.at + 1, p.length)
  from json_to_recordset(pieces) as p (at integer, length integer, seq integer, count integer, step text);
  update taskledger.task_files set size = size + length(bytes), last_write = write_id
  where task_id = id and name = 'output';
  return true;
end $$;

COMMENT ON FUNCTION taskledger._append_output(id uuid, worker text, token integer, write_id uuid, bytes bytea, pieces json, max_size bigint) IS 'Internal: adds emitted text to a task''s output.';

CREATE TABLE taskledger.seals (
    "position" bigint NOT NULL,
    size bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    issued bigint NOT NULL,
    first_event bigint,
    last_event bigint,
    open json NOT NULL,
    peaks bytea NOT NULL,
    leaves bytea NOT NULL,
    salt_keys bigint[] NOT NULL,
    salts bytea NOT NULL
);
ALTER TABLE ONLY taskledger.seals ALTER COLUMN leaves SET STORAGE EXTERNAL;
ALTER TABLE ONLY taskledger.seals ALTER COLUMN salt_keys SET STORAGE EXTERNAL;
ALTER TABLE ONLY taskledger.seals ALTER COLUMN salts SET STORAGE EXTERNAL;

COMMENT ON TABLE taskledger.seals IS 'The Merkle tree over the history, a batch of leaves to a row. docs/audit-format.md gives the format.';

COMMENT ON COLUMN taskledger.seals."position" IS 'How many leaves the tree had before this seal.';

COMMENT ON COLUMN taskledger.seals.size IS 'How many leaves it has with this seal.';

COMMENT ON COLUMN taskledger.seals.at IS 'When the sealer looked at the history.';

COMMENT ON COLUMN taskledger.seals.issued IS 'The highest event id that had been given out then.';

COMMENT ON COLUMN taskledger.seals.first_event IS 'The lowest id of an event in this seal.';

COMMENT ON COLUMN taskledger.seals.last_event IS 'The highest id of an event in this seal.';

COMMENT ON COLUMN taskledger.seals.open IS 'The ranges of event ids that a later seal may still take.';

COMMENT ON COLUMN taskledger.seals.peaks IS 'The hashes of the tree''s complete subtrees, largest first. The next seal goes on from them.';

COMMENT ON COLUMN taskledger.seals.leaves IS 'The leaves of its events, one after another.';

COMMENT ON COLUMN taskledger.seals.salt_keys IS 'What each salt hides: an event''s personal fields (its id), or its task''s payload (minus its id).';

COMMENT ON COLUMN taskledger.seals.salts IS '16 bytes for each key. Pruning and erasure overwrite them with zeros.';

CREATE FUNCTION taskledger._append_seal(seal taskledger.seals) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._append_seal(seal taskledger.seals) IS 'Internal: adds a seal, unless another sealer, a prune or an erasure came first.';

CREATE FUNCTION taskledger._apply_deadlines(batch_size integer) RETURNS TABLE(id uuid, tool text, attempt integer)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  due uuid[];
begin
  perform taskledger._act_as('sweeper');
  with recursive busy (owner) as (
    select min(t.owner) from taskledger.tasks t where t.finished_at is null and t.worker is null
    union all
    select (
      select min(t.owner) from taskledger.tasks t
      where t.finished_at is null and t.worker is null and t.owner > busy.owner)
    from busy where busy.owner is not null
  ),
  held (id) as materialized (select unnest(d.held_ids) from taskledger.divergences d),
  overdue as materialized (
    select late.id from busy cross join lateral (
      select t.id from taskledger.tasks t
      where t.owner = busy.owner and t.finished_at is null and t.worker is null
        and t.deadline_at < now() and t.id not in (select held.id from held)
        and (t.waiting_for = 'turn' and t.parent_id in (select held.id from held)) is not true
      limit batch_size
      for no key update skip locked
    ) as late
    union all
    select late.id from (
      select t.id from taskledger.tasks t
      where t.worker is not null and t.deadline_at < now() and t.id not in (select held.id from held)
      limit batch_size
      for no key update skip locked
    ) as late
    limit batch_size
  )
  select array_agg(overdue.id) into due from overdue;
  if due is null then
    return;
  end if;

  update taskledger.tasks t
  set deadline_at = present.deadline,
    deadline_credit = -coalesce((select taskledger._time_paused(p.paused_seconds, p.paused_at)
      from taskledger.tools p where p.name = t.tool), 0),
    clock_stopped_at = case when t.clock_stopped_at is not null or t.waiting_for = 'turn' then now() end
  from (
    select late.id, taskledger._present_deadline(late) as deadline from taskledger.tasks late
    where late.id = any (due) and late.deadline_credit is not null
  ) as present
  where t.id = present.id and present.deadline >= now();

  return query
  update taskledger.tasks t
  set status = 'failed',
    status_message = 'The task did not finish before its deadline'
      || coalesce('. Last error: ' || t.last_error, '')
  where t.id = any (due) and t.deadline_at < now()
  returning t.id, t.tool, t.attempt;
end $$;

COMMENT ON FUNCTION taskledger._apply_deadlines(batch_size integer) IS 'Internal: fails overdue tasks, or moves a default deadline that leaves out some of their time.';

CREATE FUNCTION taskledger._apply_retention(batch_size integer) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  removable_at timestamptz := now() - (select retention from taskledger.ledger);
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
    select id from taskledger.tasks t
    where expired and expires_at <= removable_at
      -- An undo needs the journal while it runs, and when it has failed and waits for an operator.
      and (has_undo is null or not exists (
        select from taskledger.tasks u where u.undo_of = t.id and taskledger._is_open_undo(u)))
      and not taskledger._is_open_undo(t)
    order by expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;

  delete from taskledger.rate_buckets where id = any (array(
    select id from taskledger.rate_buckets
    where next_at < now() - interval '1 minute' and release_at is null
    limit batch_size for update skip locked));
  delete from taskledger.selections where id = any (array(
    select id from taskledger.selections where expires_at < now()
    order by expires_at limit 10 for update skip locked));
  return greatest(marked, removed, taskledger._remove_expired_keys(batch_size));
end $$;

COMMENT ON FUNCTION taskledger._apply_retention(batch_size integer) IS 'Internal: marks expired tasks, and removes old ones.';

CREATE FUNCTION taskledger._as_result(value json) RETURNS json
    LANGUAGE sql IMMUTABLE
    RETURN CASE json_typeof(value) WHEN 'string'::text THEN ((('{"content":[{"type":"text","text":'::text || (value)::text) || '}]}'::text))::json WHEN 'number'::text THEN ((('{"content":[{"type":"text","text":"'::text || ((value)::jsonb)::text) || '"}]}'::text))::json ELSE value END;

COMMENT ON FUNCTION taskledger._as_result(value json) IS 'Internal: a string or a number as a text result.';

CREATE FUNCTION taskledger._unless_asking(task taskledger.tasks, message text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (((task).status = 'working'::text) AND ((task).asked_at IS NULL)) THEN message ELSE (task).status_message END;

COMMENT ON FUNCTION taskledger._unless_asking(task taskledger.tasks, message text) IS 'Internal: a task''s new status message, unless its present one shows an open question.';

CREATE FUNCTION taskledger._attempt_failed(task taskledger.tasks, message text) RETURNS text
    LANGUAGE sql STABLE
    RETURN taskledger._unless_asking(task, format('Attempt %s failed: %s'::text, (task).attempt, message));

COMMENT ON FUNCTION taskledger._attempt_failed(task taskledger.tasks, message text) IS 'Internal: the status message of a task that will be tried again.';

CREATE FUNCTION taskledger._awaiting(id uuid) RETURNS TABLE(id uuid, parent_id uuid, parent_step text, deadline_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
  with recursive line as (
    select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
    where t.id = _awaiting.id
    union all
    select p.* from line cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
      where t.id = line.parent_id and line.parent_step is not null offset 0
    ) as p
  )
  select * from line
$$;

COMMENT ON FUNCTION taskledger._awaiting(id uuid) IS 'Internal: a task, and the ancestors that wait or waited for it.';

CREATE FUNCTION taskledger._backoff_ms(first_ms double precision, earlier_failures integer) RETURNS double precision
    LANGUAGE sql
    RETURN (LEAST((first_ms * ((2)::double precision ^ (LEAST(earlier_failures, 30))::double precision)), GREATEST(first_ms, (3600000)::double precision)) * ((1)::double precision + (random() / (4)::double precision)));

COMMENT ON FUNCTION taskledger._backoff_ms(first_ms double precision, earlier_failures integer) IS 'Internal: the pause after a failure of an attempt or a step.';

CREATE FUNCTION taskledger._bar(state text, since timestamp with time zone, until timestamp with time zone) RETURNS json
    LANGUAGE sql STABLE
    RETURN json_build_object('state', state, 'from', (date_part('epoch'::text, since) * (1000)::double precision), 'to', (date_part('epoch'::text, GREATEST(since, until)) * (1000)::double precision));

COMMENT ON FUNCTION taskledger._bar(state text, since timestamp with time zone, until timestamp with time zone) IS 'Internal: one bar of a timeline, with its times in milliseconds since 1970.';

CREATE TABLE taskledger.task_files (
    task_id uuid NOT NULL,
    name text NOT NULL,
    mime_type text NOT NULL,
    size bigint DEFAULT 0 NOT NULL,
    whole boolean DEFAULT false NOT NULL,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    content_id uuid DEFAULT gen_random_uuid() NOT NULL,
    first_task_id uuid,
    last_write uuid
);

COMMENT ON TABLE taskledger.task_files IS 'The files that tasks have attached, and the text that they have emitted as the file "output".';

COMMENT ON COLUMN taskledger.task_files.task_id IS 'The task. Its files are removed with it.';

COMMENT ON COLUMN taskledger.task_files.name IS 'The name that the handler gave it.';

COMMENT ON COLUMN taskledger.task_files.mime_type IS 'Its media type.';

COMMENT ON COLUMN taskledger.task_files.size IS 'How many bytes are stored so far.';

COMMENT ON COLUMN taskledger.task_files.whole IS 'All of an attached file is stored. Never set on the output, which ends when its task does.';

COMMENT ON COLUMN taskledger.task_files.created_at IS 'When its writing began.';

COMMENT ON COLUMN taskledger.task_files.content_id IS 'Its rows in file_chunks. A resumed task shares them with the task before it.';

COMMENT ON COLUMN taskledger.task_files.first_task_id IS 'In a resumed task, the earlier task that attached it, whose id is in links to it.';

COMMENT ON COLUMN taskledger.task_files.last_write IS 'The id of the latest write to the output, so that one sent twice is stored once.';

CREATE FUNCTION taskledger._begin_file(id uuid, worker text, token integer, file_name text, file_type text) RETURNS SETOF taskledger.task_files
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return;
  end if;
  delete from taskledger.task_files where task_id = id and name = file_name and not whole;
  insert into taskledger.task_files (task_id, name, mime_type) values (id, file_name, file_type)
  on conflict do nothing;
  return query select * from taskledger.task_files where task_id = id and name = file_name;
end $$;

COMMENT ON FUNCTION taskledger._begin_file(id uuid, worker text, token integer, file_name text, file_type text) IS 'Internal: makes the row of a file that a handler attaches.';

CREATE FUNCTION taskledger._bucket(limit_id text, key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN (hashtextextended(key, hashtextextended(limit_id, (0)::bigint)))::text;

COMMENT ON FUNCTION taskledger._bucket(limit_id text, key text) IS 'Internal: the name of one key under one limit.';

CREATE FUNCTION taskledger._call_back(hash text, value json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  callback record;
  ended boolean;
begin
  perform taskledger._act_as('callback');
  -- A resume may move the callback to another task while this waits for the lock.
  loop
    select c.task_id, c.name into callback from taskledger.callbacks c where c.hash = _call_back.hash;
    if not found then
      return null;
    end if;
    select t.finished_at is not null into ended from taskledger.tasks t
    where t.id = callback.task_id for no key update;
    perform from taskledger.callbacks c
    where c.hash = _call_back.hash and c.task_id = callback.task_id for update;
    exit when found;
  end loop;
  if not ended and taskledger.signal(callback.task_id, callback.name, value) then
    return true;
  end if;

  -- The caller gets a 2xx and will not call again, so a resume would otherwise wait in vain.
  update taskledger.callbacks c set late_value = value
  where c.hash = _call_back.hash and c.late_value is null and not exists (
    select from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (c.task_id, 'signal', c.name) and s.state = 'done');
  return false;
end $$;

COMMENT ON FUNCTION taskledger._call_back(hash text, value json) IS 'Internal: turns a POST to a callback URL into its signal.';

CREATE FUNCTION taskledger.readable(payload json) RETURNS jsonb
    LANGUAGE sql IMMUTABLE STRICT
    RETURN (CASE WHEN (strpos((payload)::text, '\u'::text) = 0) THEN (payload)::text ELSE regexp_replace(replace((payload)::text, '\\'::text, '\u005c'::text), '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..'::text, '\\ufffd'::text, 'gi'::text) END)::jsonb;

COMMENT ON FUNCTION taskledger.readable(payload json) IS 'A payload as jsonb, for querying. U+0000 and half an emoji, which jsonb rejects, become U+FFFD.';

CREATE FUNCTION taskledger._call_hash(tool text, arguments json, parent uuid) RETURNS text
    LANGUAGE sql STABLE
    RETURN encode(substr(sha256(convert_to(((tool || ' '::text) || replace((taskledger.readable(arguments))::text, (parent)::text, ''::text)), 'UTF8'::name)), 1, 15), 'base64'::text);

COMMENT ON FUNCTION taskledger._call_hash(tool text, arguments json, parent uuid) IS 'Internal: what a child is known by, wherever its item stands in a map.';

CREATE FUNCTION taskledger._call_record(task_id uuid) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  task taskledger.tasks := (select t from taskledger.tasks t where t.id = task_id);
begin
  return (
    with calls as materialized (select * from taskledger._earlier_starts_of(task)),
    entries as materialized (
      select c.resumed, s.* from calls c cross join lateral (
        select * from taskledger.task_steps s where s.task_id = c.id offset 0) as s
    )
    select json_build_object(
      'byHandler', exists (
        select from calls c
        where (select t.parent_id from taskledger.tasks t where t.id = c.id) is not null),
      'byClient', exists (
        select from calls c where (
          select true from taskledger.task_events e
          where e.task_id = c.id and e.event = 'created' and e.actor = e.owner limit 1)),
      'steps', array(
        select e.name from entries e where (e.task_id, e.kind, e.state) = (task.id, 'step', 'done')),
      'refusal', (
        select e.value from entries e
        where e.resumed and (e.kind, e.name, e.state) = ('step', 'refusal', 'done') limit 1),
      'approvals', array(
        select json_build_object('resumed', e.resumed, 'name', e.name, 'approvers', e.approvers,
          'answer', e.value, 'by', e.settled_by)
        -- An operator's sign-in to a shared server has approvers too.
        from entries e where e.kind = 'question' and e.approvers is not null and e.name like 'approval%'
        order by e.created_at)));
end $$;

COMMENT ON FUNCTION taskledger._call_record(task_id uuid) IS 'Internal: what the rules need to know of a call to another server: who made it, and what was decided.';

CREATE FUNCTION taskledger._callback_secret() RETURNS text
    LANGUAGE plpgsql
    AS $$
begin
  insert into taskledger.callback_secret (secret)
  values (gen_random_uuid()::text || gen_random_uuid())
  on conflict do nothing;
  return (select secret from taskledger.callback_secret);
end $$;

COMMENT ON FUNCTION taskledger._callback_secret() IS 'Internal: the secret of callback URLs, which it makes if there is none.';

CREATE FUNCTION taskledger._can_be_shared(task taskledger.tasks) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((task).parent_step IS NULL) AND ((task).undo_of IS NULL) AND (((task).alert_for IS NULL) OR ((task).parent_id IS NOT NULL)));

COMMENT ON FUNCTION taskledger._can_be_shared(task taskledger.tasks) IS 'Internal: whether other starts may join a task of a unique tool.';

CREATE FUNCTION taskledger._cancel_abandoned(ids uuid[]) RETURNS void
    LANGUAGE sql
    AS $$
  update taskledger.tasks set status = 'cancelled', status_message = 'Its parent no longer waits for it'
  where id = any (ids) and finished_at is null
$$;

COMMENT ON FUNCTION taskledger._cancel_abandoned(ids uuid[]) IS 'Internal: cancels children that nobody waits for. The caller holds their rows.';

CREATE FUNCTION taskledger._cancel_children(id uuid, name text, wait boolean DEFAULT false) RETURNS void
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
declare
  at_most integer := case when not wait then taskledger._cancels_left() end;
  unfinished uuid[] := array(
    select c.id from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.finished_at is null
    union all
    select c.id from taskledger.tasks c
    where name is null and c.parent_id = id and c.parent_step is not null and c.finished_at is null
    limit at_most + 1);
  free uuid[] := unfinished;
begin
  if unfinished = '{}' then
    return;
  elsif not wait then
    free := array(
      select c.id from taskledger.tasks c where c.id = any (unfinished)
      limit at_most for no key update skip locked);
  end if;
  if free <> '{}' then
    perform taskledger._cancels_left(cardinality(free));
    perform taskledger._cancel_abandoned(free);
  end if;
  if cardinality(free) < cardinality(unfinished) then
    insert into taskledger.follow_ups (task_id, name) values (id, name);
  end if;
end $$;

COMMENT ON FUNCTION taskledger._cancel_children(id uuid, name text, wait boolean) IS 'Internal: cancels the unfinished children that a task waits for.';

CREATE FUNCTION taskledger._cancel_effects(ids uuid[], OUT children integer, OUT undos integer, OUT awaited integer) RETURNS record
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with recursive ending as (
    select t.id, t.has_children, t.has_undo, false as is_child from taskledger.tasks t where t.id = any (ids)
    union all
    select c.* from ending cross join lateral (
      select t.id, t.has_children, t.has_undo, true from taskledger.tasks t
      where t.parent_id = ending.id and t.parent_step is not null and t.finished_at is null offset 0
    ) as c
    where ending.has_children
  )
  select count(*) filter (where is_child)::integer, count(*) filter (where has_undo)::integer,
    (select count(*)::integer from taskledger.tasks t where t.id = any (ids) and t.parent_step is not null)
  from ending
$$;

COMMENT ON FUNCTION taskledger._cancel_effects(ids uuid[], OUT children integer, OUT undos integer, OUT awaited integer) IS 'Internal: how many descendants a cancel of these tasks takes along, how many undos it starts, and how many of them a parent waits for.';

CREATE FUNCTION taskledger._cancels_left(spend integer DEFAULT NULL::integer) RETURNS integer
    LANGUAGE plpgsql
    AS $$
declare
  spent integer := coalesce(nullif(current_setting('taskledger.cancels', true), '')::integer, 0);
begin
  if spend is not null then
    spent := set_config('taskledger.cancels', (spent + 10 + spend)::text, true);
  end if;
  return greatest(1000 - spent, 0);
end $$;

COMMENT ON FUNCTION taskledger._cancels_left(spend integer) IS 'Internal: how many more children this transaction may cancel, after those that it spends.';

CREATE FUNCTION taskledger._catch_up(id uuid, name text) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $_$
#variable_conflict use_variable
declare
  locked uuid[];
  successors uuid[];
  lost record;
begin
  loop
    successors := array(select s.task from taskledger._successors(id, name) s order by s.task);
    exit when successors = locked;
    perform from taskledger.tasks t where t.id = any (successors) order by t.id for no key update;
    locked := successors;
  end loop;

  select o.index, o.failure into lost
  from taskledger._successors(id, name) s
  cross join lateral (
    select * from taskledger.child_outcomes o
    where (o.task_id, o.name, o.index) = (id, name, s.index) offset 0
  ) as o
  where s.task is null and o.had_journal
  order by o.index limit 1;
  if found then
    raise exception 'The child "%" (item %) is not run again: it has been removed, and with it the record of what it had done. It had ended with: % To run it from the start, resume from "%".',
      name, lost.index, regexp_replace(lost.failure, '\.?$', '.'), name using errcode = 'TL400';
  end if;

  update taskledger.child_outcomes o
  set child_id = t.id, status = t.status, result = t.result, failure = null, latest_id = null
  from taskledger._successors(id, name) s join taskledger.tasks t on t.id = s.task
  where s.succeeded and (o.task_id, o.name, o.index) = (id, name, s.index);
end $_$;

COMMENT ON FUNCTION taskledger._catch_up(id uuid, name text) IS 'Internal: brings the failed outcomes of a resumed call or map up to date.';

CREATE FUNCTION taskledger._cause(message text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $_$
declare
  m text collate "C" := left(message, 600);
  -- In JSON, what is quoted is most often the error's name, so quotes count only before it.
  prose text collate "C" := split_part(m, '{', 1);
begin
  m := regexp_replace(prose, $$"[^"]*"|\Y'[^']*'\Y|`[^`]*`|“[^”]*”|‘[^’]*’$$, '…', 'g')
    || substr(m, length(prose) + 1);
  if strpos(m, '://') > 0 then
    -- A URL keeps its host and its first folder.
    m := regexp_replace(m, '://[^\s/?#"]+(?:/[\w-]+/|/)?', e'\\&\x01', 'g');
    m := replace(regexp_replace(m, '\x01[^\s"]*[^\s".,:;)]', '…', 'g'), e'\x01', '');
  end if;
  if strpos(m, '@') > 0 then
    m := regexp_replace(m, '[\w.+-]+@[\w.-]*\w', '…', 'g');
  end if;

  -- A number that is a code gets a \x01 after it, and stays.
  m := regexp_replace(m,
    $$(?:\mcode|[a-z_]Code|_code|[Ss]tatus|[Ee]rrno|signal|exit|SQLSTATE|HTTP(?:/[\d.]+)?|http)["' :=-]*\d{1,5}\M$$,
    e'\\&\x01', 'g');
  -- So does a well-known name. No rule could tell S3 from the seat S3.
  m := regexp_replace(m,
    '(?<!-)\m(?:S3|EC2|R2|Route53|K8s|Auth0|OAuth2|IPv[46]|MD5|SHA-?(?:1|256|512)|UTF-?(?:8|16)|base64|MP[34]|ORA-\d{5})\M(?!-)',
    e'\\&\x01', 'gi');
  if m ~ '\m[45][0-25]\d\M(?!\x01)' then
    m := regexp_replace(m,
      '(?:^|[(\[]|[:>…] |\m(?:[Ee]rror|[Cc]ode|returned|responded|answered|replied|got|with|said):? )'
        '(?:40\d|41[0-8]|42[1-9]|451|50\d|52\d)\M(?! (?:ms|bytes|items|rows)\M)',
      e'\\&\x01', 'g');
    m := regexp_replace(m, '\m[45]\d\d(?= (?:Bad|Unauth|Forbid|Not|Conflict|Too|Internal|Service|Gateway))',
      e'\\&\x01', 'g');
  end if;
  m := replace(regexp_replace(m, '[\w-]*\d(?:[\w-]|[.,:/+]\d)*(?![\w\x01])', '…', 'g'), e'\x01', '');

  -- Hashes and ids that happen to have no digit, and the words of a date.
  m := regexp_replace(m, '\m[a-f]{8,}\M|\m[a-z]+_[a-z]*[A-Z]\w{6,}', '…', 'g');
  m := regexp_replace(m, '\m(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)\M', '…', 'g');
  -- A list of values is one value, however long it is.
  m := regexp_replace(m, '…(?:[\s,;-]*…)+', '…', 'g');
  m := regexp_replace(m, '[\s\u00a0]{2,}|[\t-\r\u00a0]', ' ', 'g');
  return coalesce(nullif(btrim(left(btrim(m), 200)), ''), 'No message');
end $_$;

COMMENT ON FUNCTION taskledger._cause(message text) IS 'Internal: a message with … for its ids, numbers and other values. Status and error codes stay.';

CREATE FUNCTION taskledger._change_batch(ids uuid[], matching uuid[], action text, any_status boolean) RETURNS json
    LANGUAGE plpgsql
    AS $$
declare
  task record;
  reason text;
  violated text;
  reasons text[] := '{}';
  refused uuid[] := '{}';
begin
  for task in
    select listed.id, sorted.reason from unnest(ids) as listed (id)
    left join taskledger._sort_out(ids, action, any_status) as sorted using (id)
    order by listed.id
  loop
    reason := coalesce(task.reason, case when task.id <> all (matching) then 'noLongerMatches' end);
    if reason is null then
      begin
        if action = 'cancel' then
          reason := case when not taskledger.cancel(task.id) then 'finished' end;
        elsif action = 'proceed' then
          reason := case when not taskledger.proceed(task.id) then 'notDiverged' end;
        else
          perform taskledger.retry(task.id, action = 'resume');
        end if;
      exception when sqlstate 'TL400' or sqlstate 'TL404' or sqlstate 'TL409' or sqlstate 'TL429' then
        get stacked diagnostics violated = constraint_name;
        reason := case violated when 'tasks_unique' then 'equalTask' else 'refused' end;
        refused := refused || task.id;
      end;
    end if;
    reasons := reasons || reason;
  end loop;

  return json_build_object(
    'changed', cardinality(array_positions(reasons, null)),
    'skipped', array_remove(reasons, null),
    'refused', refused);
end $$;

COMMENT ON FUNCTION taskledger._change_batch(ids uuid[], matching uuid[], action text, any_status boolean) IS 'Internal: cancels, retries, resumes or lets proceed a batch of tasks, and says what became of them.';

CREATE FUNCTION taskledger._change_status(id uuid, status text, message text, result json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

COMMENT ON FUNCTION taskledger._change_status(id uuid, status text, message text, result json) IS 'Internal: gives a task any status, with a message and, if the status is final, a result.';

CREATE FUNCTION taskledger._charge_rates(picked tid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  charge record;
begin
  for charge in
    select taskledger._bucket(l.id, coalesce(
        taskledger._key_by(l.by, t.owner, t.limit_key),
        taskledger._key_by(l.by, t.owner, taskledger._limit_key(p.limits, t.arguments)))) as id,
      taskledger._ms(sum(l."perMs" / l.rate)) as cost
    from taskledger.tasks t
    cross join lateral (
      select taskledger._limits_of(p) as limits from taskledger.tools p where p.name = t.tool offset 0
    ) as p
    cross join jsonb_to_recordset(p.limits) as l (id text, by text, rate float8, "perMs" float8)
    where t.ctid = any (picked) and l.rate is not null
    group by 1
  loop
    insert into taskledger.rate_buckets as b (id, next_at)
    values (charge.id, clock_timestamp() + charge.cost)
    on conflict (id) do update set next_at = greatest(b.next_at, clock_timestamp()) + charge.cost;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._charge_rates(picked tid[]) IS 'Internal: counts the starts of claimed tasks against their rates.';

CREATE FUNCTION taskledger._check_child(parent taskledger.tasks, name text, tool text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  max_depth constant integer := 64;
  missing text;
  refusal text;
begin
  if parent.depth >= max_depth then
    raise exception 'The child "%" is past the limit of % levels of depth. Does % call itself without end?',
      name, max_depth, tool using errcode = 'TL429';
  end if;
  select (select string_agg(scope, ' and ') from unnest(p.required_scopes) as scope
    where scope <> all (parent.scopes))
  into missing
  from taskledger.tools p where p.name = tool and p.runs_on_worker;
  if not found then
    refusal := taskledger._why_no_child(format('The child "%s"', name), tool);
    if refusal is not null then
      raise exception '%', refusal using errcode = 'TL400';
    end if;
    -- The update locks the row, so that _settle_awaited_tools skips it until this child is
    -- committed.
    insert into taskledger.awaited_tools values (tool)
    on conflict on constraint awaited_tools_pkey do update set name = excluded.name;
  elsif missing is not null then
    raise exception 'The child "%" is refused: % needs the scope %, which this task''s caller does not have.',
      name, tool, missing using errcode = 'TL400';
  end if;
end $$;

COMMENT ON FUNCTION taskledger._check_child(parent taskledger.tasks, name text, tool text) IS 'Internal: refuses a child that its parent may not start.';

CREATE FUNCTION taskledger._check_tree(id uuid, name text, size integer, at_most integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if size > at_most then
    raise exception '"%" would take the tree of the task % past the limit of % tasks. Does a tool call itself without end? TASKLEDGER_MAX_TREE_SIZE raises the limit.',
      name, id, at_most using errcode = 'TL429';
  end if;
end $$;

COMMENT ON FUNCTION taskledger._check_tree(id uuid, name text, size integer, at_most integer) IS 'Internal: refuses children that would give their tree this size, if it is over the limit.';

CREATE FUNCTION taskledger._check_unfinished(owner text, at_most integer, inserted integer) RETURNS void
    LANGUAGE plpgsql STRICT
    AS $$
begin
  perform taskledger._lock_owner(owner);
  if taskledger._count_unfinished(owner, at_most + inserted) >= at_most + inserted then
    raise exception
      'You have reached the limit of % unfinished tasks. Wait for one to end, or cancel one.',
      at_most using errcode = 'TL429';
  end if;
end $$;

COMMENT ON FUNCTION taskledger._check_unfinished(owner text, at_most integer, inserted integer) IS 'Internal: refuses a new task if its owner has too many unfinished.';

CREATE FUNCTION taskledger._children_of(ids uuid[], resumed uuid[]) RETURNS TABLE(id uuid, parent_id uuid, status text, is_error boolean, is_resumed boolean, is_kept boolean)
    LANGUAGE sql STABLE
    AS $$
  select t.id, t.parent_id, t.status, t.is_error, t.origin_id is not null, false
  from taskledger.tasks t where t.parent_id = any (ids)
  union all
  select t.id, keeper.id, t.status, t.is_error, t.origin_id is not null, true
  from unnest(resumed) as keeper (id)
  cross join lateral (select k.id from taskledger._kept_children(keeper.id) k offset 0) as kept
  cross join lateral (select * from taskledger.tasks k where k.id = kept.id offset 0) as t
$$;

COMMENT ON FUNCTION taskledger._children_of(ids uuid[], resumed uuid[]) IS 'Internal: the next level of a tree, with the children that a resume has kept.';

CREATE FUNCTION taskledger._claim_tasks(worker_id text, token integer, lease_ms integer, wanted integer, tool_names text[], turns jsonb, last_owner text, INOUT marks jsonb, inline_bytes integer, fitting uuid[], OUT tasks json, OUT retry_ms double precision) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._claim_tasks(worker_id text, token integer, lease_ms integer, wanted integer, tool_names text[], turns jsonb, last_owner text, INOUT marks jsonb, inline_bytes integer, fitting uuid[], OUT tasks json, OUT retry_ms double precision) IS 'Internal: leases a batch of tasks to a worker.';

CREATE FUNCTION taskledger._commit_step(id uuid, worker text, token integer, name text, value json, seq integer, settings json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  read_only boolean := pg_catalog.current_setting('transaction_read_only');
  durability text := pg_catalog.current_setting('synchronous_commit');
begin
  if read_only and pg_catalog.pg_current_xact_id_if_assigned() is not null then
    raise exception 'The transaction "%" became read only after it had written, so it cannot store its step. Use the option accessMode.', name
      using errcode = 'TL400';
  end if;

  -- Whatever the author has set must reach neither our statements nor the connection's next user.
  reset all;
  execute 'close all';
  discard temp;
  perform set_config(s.key, s.value, false) from json_each_text(settings) s
  where current_setting(s.key) <> s.value;
  perform set_config('synchronous_commit', durability, true), taskledger._act_as(worker);
  if read_only then
    return false;
  end if;

  if current_setting('transaction_isolation') in ('repeatable read', 'serializable') then
    perform from taskledger.lease_copies c
    where c.task_id = id and taskledger._holds(c.worker, c.lease_token, _commit_step.worker, token)
    for share;
  else
    perform from taskledger.tasks t
    where t.id = _commit_step.id
      and taskledger._holds(t.worker, t.lease_token, _commit_step.worker, token)
    for no key update;
  end if;
  if found then
    insert into taskledger.task_steps (task_id, kind, name, state, value, seq, settled_at)
    values (id, 'step', name, 'done', value, seq, now())
    on conflict do nothing;
  end if;
  if not found then
    raise exception 'The lease is lost, or the step is stored already' using errcode = 'TL412';
  end if;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._commit_step(id uuid, worker text, token integer, name text, value json, seq integer, settings json) IS 'Internal: stores a step inside the author''s own transaction, under the fence.';

CREATE FUNCTION taskledger._complete_attempts(worker_id text, ids uuid[], tokens integer[], results text[], tool_errors text[]) RETURNS integer[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._complete_attempts(worker_id text, ids uuid[], tokens integer[], results text[], tool_errors text[]) IS 'Internal: stores a batch of results.';

CREATE FUNCTION taskledger._copy_files(from_id uuid, to_id uuid, dropped_steps text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  content uuid := gen_random_uuid();
begin
  insert into taskledger.task_files
    (task_id, name, mime_type, size, whole, created_at, content_id, first_task_id)
  select to_id, name, mime_type, size, whole, created_at, content_id, coalesce(first_task_id, from_id)
  from taskledger.task_files
  where task_id = from_id and whole and 'file:' || name not in (select unnest(dropped_steps));

  with kept as (
    select case when kind in ('step', 'failure') then name end as name, seq
    from taskledger.task_steps where task_id = to_id
  ),
  copied as (
    insert into taskledger.file_chunks (content_id, start, seq, count, step, data)
    select content, sum(length(c.data)) over (order by c.start) - length(c.data),
      c.seq, c.count, c.step, c.data
    from taskledger.task_files f join taskledger.file_chunks c using (content_id)
    where f.task_id = from_id and f.name = 'output'
      and (c.seq = -1 or c.seq in (select seq from kept) or c.step in (select name from kept))
    returning length(data) as bytes
  )
  insert into taskledger.task_files (task_id, name, mime_type, size, content_id)
  select to_id, 'output', 'text/plain; charset=utf-8', sum(bytes), content
  from copied having count(*) > 0;
end $$;

COMMENT ON FUNCTION taskledger._copy_files(from_id uuid, to_id uuid, dropped_steps text[]) IS 'Internal: gives a resumed task the files and the output of the task before it.';

CREATE FUNCTION taskledger._copy_journal(from_id uuid, to_id uuid, from_step text DEFAULT NULL::text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  dropped text[] := '{}';
  dropped_steps text[] := '{}';
  dropped_children text[] := '{}';
  -- A resumed parent may pass its own new id. An approval then counts as a plain answer, and so the
  -- approvers are asked again.
  same_call boolean := (
    select count(distinct taskledger.readable(arguments)) = 1 from taskledger.tasks
    where id in (from_id, to_id));
  source taskledger.tasks := (select t from taskledger.tasks t where t.id = from_id);
begin
  if from_step is not null then
    select array_agg(kind || ' ' || name),
      coalesce(array_agg(name) filter (where kind = 'step'), '{}'),
      coalesce(array_agg(name) filter (where kind = 'children' and afresh), '{}')
    into dropped, dropped_steps, dropped_children
    from taskledger._entries_from(from_id, from_step) e
    -- Of an undo, only the calls of a function that has failed run again.
    where source.undo_of is null or exists (
      select from taskledger.task_steps f
      where f.task_id = from_id and f.kind = 'failure' and f.state = 'done'
        and starts_with(from_step, f.name || ':') and starts_with(e.name, f.name || ':'));
    if dropped is null then
      raise exception '"%" is no call of an undo that has failed', from_step using errcode = 'TL400';
    end if;
  end if;

  insert into taskledger.task_steps (
    task_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, approvers, call_seq, optional, inside, next_calls, namesakes, key, keyed_at,
    started_at, later_tries
  )
  select to_id, kind, name, state, message, request, value, created_at, wake_at, settled_at, seq,
    tries, settled_by, case when same_call then approvers end, call_seq, optional, inside,
    next_calls, namesakes, key, keyed_at, started_at, later_tries
  from taskledger.task_steps
  where task_id = from_id
    and (taskledger._is_kept(state, blamed, next_calls) or (kind = 'sleep' and from_step is null))
    -- The handler never saw the outcome of such children, so it cannot have branched on it.
    and not (kind = 'children' and seq is null and request ->> 'mode' <> 'start')
    and kind || ' ' || name not in (select unnest(dropped))
    and kind not in ('began', 'tail') and (kind <> 'unheard' or key is not null)
    -- Undos do not depend on each other, so each that failed is tried again.
    and (source.undo_of is null or next_calls is null);

  -- If the new task fails, it must not take back what a task that succeeded has done.
  insert into taskledger.task_steps (task_id, kind, name, state)
  select to_id, 'final', name, 'done' from taskledger.task_steps
  where task_id = to_id and kind in ('step', 'failure', 'children')
    and source.status = 'completed' and not source.is_error
  on conflict do nothing;

  insert into taskledger.task_steps (task_id, kind, name, state, value)
  select to_id, 'repeat', unnest(dropped_steps), 'done', to_json(to_id)
  on conflict (task_id, kind, name) do update set value = excluded.value;

  insert into taskledger.task_messages (task_id, sent_at, value)
  select to_id, sent_at, value from taskledger.task_messages where task_id = from_id order by id;
  if source.has_messages then
    update taskledger.tasks set has_messages = true where id = to_id;
    -- A message that a resume from a step has dropped may be sent again.
    insert into taskledger.message_keys (task_id, key, value_hash)
    select to_id, key, value_hash from taskledger.message_keys
    where task_id = from_id and (from_step is null or value_hash in (
      select taskledger._message_hash(value) from taskledger.task_messages where task_id = to_id
      union all
      select taskledger._message_hash(value) from taskledger.task_steps
      where task_id = to_id and kind = 'message' and state = 'done'));
  end if;

  perform taskledger._copy_files(from_id, to_id, dropped_steps);
  perform taskledger._move_callbacks(from_id, to_id, dropped);

  if source.has_children then
    perform taskledger._cancel_children(from_id, null, wait => true);
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select to_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    from taskledger.child_outcomes
    where task_id = from_id and (from_step is null or name in (
      select s.name from taskledger.task_steps s
      where s.task_id = from_id and s.kind = 'children'
        and s.name not in (select unnest(dropped_children))));
    update taskledger.tasks set has_children = true where id = to_id;
  end if;
end $$;

COMMENT ON FUNCTION taskledger._copy_journal(from_id uuid, to_id uuid, from_step text) IS 'Internal: gives a resumed task what the task before it had stored.';

CREATE FUNCTION taskledger._copy_lease(id uuid, worker text, token integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if exists (
    select from taskledger.lease_copies c
    where c.task_id = id and taskledger._holds(c.worker, c.lease_token, _copy_lease.worker, token)
  ) then
    return;
  end if;
  update taskledger.tasks t set lease_copied = true
  where t.id = _copy_lease.id and taskledger._holds(t.worker, t.lease_token, _copy_lease.worker, token);
  if not found then
    raise exception 'The lease is lost' using errcode = 'TL412';
  end if;
  insert into taskledger.lease_copies as c (task_id, worker, lease_token) values (id, worker, token)
  on conflict (task_id) do update set worker = excluded.worker, lease_token = excluded.lease_token
  -- Two transactions of one attempt may get here together, and the first may have begun by now.
  where not taskledger._holds(c.worker, c.lease_token, excluded.worker, excluded.lease_token);
end $$;

COMMENT ON FUNCTION taskledger._copy_lease(id uuid, worker text, token integer) IS 'Internal: copies a lease, for a transaction that reads from one snapshot.';

CREATE FUNCTION taskledger._count_below(task_id uuid, at_most integer) RETURNS TABLE(id uuid, failed integer, error_results integer, counted_all boolean)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with recursive level as (
    select array[task_id] as ids, 0::bigint as seen, null::uuid[] as of_failed, null::uuid[] as of_errors,
      array(select t.id from taskledger.tasks t where t.id = task_id and t.origin_id is not null) as resumed,
      null::uuid[] as kept, null::uuid[] as keepers
    union all
    select next.* from level cross join lateral (
      select array_agg(c.id), level.seen + count(*),
        array_agg(c.parent_id) filter (where c.status = 'failed'),
        array_agg(c.parent_id) filter (where c.status = 'completed' and c.is_error),
        array_agg(c.id) filter (where c.is_resumed),
        array_agg(c.id) filter (where c.is_kept), array_agg(c.parent_id) filter (where c.is_kept)
      from (
        select * from taskledger._children_of(level.ids, level.resumed) limit at_most + 1 - level.seen
      ) as c
    ) as next
    where level.ids is not null and level.seen <= at_most
  ),
  -- A kept child's parent_id names an earlier task, so map it to the resumed task that kept it.
  keeper (by_child) as materialized (
    select jsonb_object_agg(k.child, k.parent) from level, unnest(kept, keepers) as k (child, parent)
  ),
  holder (id, failed, error_results) as (
    select parent, sum(failed), sum(1 - failed) from (
      select unnest(of_failed), 1 from level union all select unnest(of_errors), 0 from level
    ) as bad (parent, failed) group by parent
    union all
    select coalesce(((select by_child from keeper) ->> holder.id::text)::uuid,
      (select t.parent_id from taskledger.tasks t where t.id = holder.id)), failed, error_results
    from holder where holder.id <> task_id
  )
  select id, sum(failed)::integer, sum(error_results)::integer, (select max(seen) <= at_most from level)
  from (select * from holder union all select task_id, 0, 0) as each
  group by id
$$;

COMMENT ON FUNCTION taskledger._count_below(task_id uuid, at_most integer) IS 'Internal: counts the failures and error results below a task, and below each branch that has any.';

CREATE FUNCTION taskledger._count_down(id uuid, name text, finished integer, freed integer, failed_index integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

  update taskledger.tasks t set waiting_for = null, queued_at = now(), updated_at = now(),
    deadline_credit = t.deadline_credit
      + date_part('epoch', now() - coalesce(t.clock_stopped_at, t.created_at)),
    clock_stopped_at = null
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

COMMENT ON FUNCTION taskledger._count_down(id uuid, name text, finished integer, freed integer, failed_index integer) IS 'Internal: counts finished children off, starts the next, and wakes the parent at the end.';

CREATE FUNCTION taskledger._count_earlier(ids bigint[], task_ids uuid[]) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return to_json(array(
    select (
      select count(*) from taskledger.task_events e
      where e.task_id = later.task_id and e.id < later.id)
    from unnest(ids, task_ids) with ordinality as later (id, task_id, n)
    order by n));
end $$;

COMMENT ON FUNCTION taskledger._count_earlier(ids bigint[], task_ids uuid[]) IS 'Internal: for each of these events, how many its task had before it.';

CREATE FUNCTION taskledger._count_edit(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.tasks t set edits = coalesce(t.edits, 0) + 1
  where t.id = any (ids) and t.finished_at is null;
end $$;

COMMENT ON FUNCTION taskledger._count_edit(ids uuid[]) IS 'Internal: makes workers replay these tasks, rather than continue a handler that is in memory.';

CREATE FUNCTION taskledger._count_of(done integer, total integer) RETURNS text
    LANGUAGE sql STABLE
    RETURN ((to_char(done, 'FM999,999,990'::text) || ' of '::text) || to_char(total, 'FM999,999,990'::text));

COMMENT ON FUNCTION taskledger._count_of(done integer, total integer) IS 'Internal: progress as people read it.';

CREATE FUNCTION taskledger._count_running(tool text, limits jsonb) RETURNS jsonb
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select jsonb_object_agg(bucket, running) from (
      select count(*) as running, taskledger._bucket(l.id, coalesce(
        taskledger._key_by(l.by, t.owner, t.limit_key),
        taskledger._key_by(l.by, t.owner, taskledger._limit_key(limits, t.arguments)))) as bucket
      from jsonb_to_recordset(limits) as l (id text, by text, "group" text, concurrency integer)
      cross join lateral (
        select _count_running.tool as name where l."group" is null
        union all
        select p.name from taskledger.tools p
        where l."group" is not null and p.limits is not null
          and p.limits::jsonb @> jsonb_build_array(jsonb_build_object('group', l."group"))
      ) as member
      cross join lateral (
        select r.owner, r.limit_key, r.arguments from taskledger.tasks r
        where r.tool = member.name and r.worker is not null offset 0
      ) as t
      where l.concurrency is not null
      group by bucket
    ) as counted);
end $$;

COMMENT ON FUNCTION taskledger._count_running(tool text, limits jsonb) IS 'Internal: how many tasks run under each concurrency limit and key.';

CREATE FUNCTION taskledger._count_unfinished(owner text, at_most integer) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._count_unfinished(owner text, at_most integer) IS 'Internal: counts an owner''s unfinished tasks, up to a bound.';

CREATE FUNCTION taskledger._declare_hooks(given json, present text, alive_ms double precision) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  delete from taskledger.hooks where alive_until < now() - interval '7 days';
  insert into taskledger.hooks as h (name, event, tool, owner, scopes, cursor, alive_until)
  select g.name, g.event, g.tool, g.owner, g.scopes, present, now() + taskledger._ms(alive_ms)
  from json_to_recordset(given) as g (name text, event text, tool text, owner text, scopes text[])
  -- Processes that start together lock the rows in one order.
  order by g.name
  on conflict (name) do update
  set event = excluded.event, tool = excluded.tool, owner = excluded.owner, scopes = excluded.scopes,
    cursor = case when h.alive_until is null then present else h.cursor end,
    alive_until = excluded.alive_until;
end $$;

COMMENT ON FUNCTION taskledger._declare_hooks(given json, present text, alive_ms double precision) IS 'Internal: creates or replaces the hooks that a process has in its code.';

CREATE FUNCTION taskledger._defaults_hash(limits jsonb) RETURNS text
    LANGUAGE sql IMMUTABLE
    AS $$
  select left(md5(jsonb_object_agg(by, defaults)::text), 8)
  from jsonb_to_recordset(limits) as l (by text, defaults jsonb) where defaults is not null
$$;

COMMENT ON FUNCTION taskledger._defaults_hash(limits jsonb) IS 'Internal: a hash of the defaults that a tool''s limit keys depend on, or null if it has none.';

CREATE FUNCTION taskledger._deliver_keys(OUT woken uuid[], OUT more boolean) RETURNS record
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
declare
  batch_size constant integer := 500;
  keys text[];
  checks integer;
  due record;
begin
  woken := '{}';
  -- Two queues, so that a flood of keys that nobody waits for holds up no task.
  with taken as (
    delete from taskledger.key_checks where ctid = any (array(
      select c.ctid from (values (true), (false)) as line (awaited)
      cross join lateral (
        select c.ctid from taskledger.key_checks c
        where c.awaited = line.awaited order by c.id limit batch_size for update skip locked
      ) as c))
    returning key
  )
  select array_agg(distinct key), count(*) into keys, checks from taken;

  for due in
    select w.task_id, w.name
    from unnest(keys) as k (key)
    cross join lateral taskledger._due_waits(k.key) as w
    cross join lateral (
      select from taskledger.tasks t where t.id = w.task_id and t.finished_at is null
      for no key update skip locked
    ) as held
    limit batch_size
  loop
    if taskledger._take_key(due.task_id, due.name) then
      perform taskledger._wake(due.task_id);
      woken := woken || due.task_id;
    end if;
  end loop;

  -- What is left is past the batch, or its task is locked.
  insert into taskledger.key_checks (key, awaited)
  select k.key, true from unnest(keys) as k (key)
  cross join lateral (select from taskledger._due_waits(k.key) limit 1) as w;
  -- Locked tasks alone are no reason to come back at once.
  more := cardinality(woken) = batch_size or (checks >= batch_size and not found);
end $$;

COMMENT ON FUNCTION taskledger._deliver_keys(OUT woken uuid[], OUT more boolean) IS 'Internal: gives a batch of open waits the signals of their keys, and wakes their tasks.';

CREATE FUNCTION taskledger._descendants(task_id uuid) RETURNS SETOF uuid
    LANGUAGE sql STABLE ROWS 100
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with recursive level (ids, resumed, depth) as (
    select array[t.id], case when t.origin_id is not null then array[t.id] end, 0
    from (select task_id as id, (select origin_id from taskledger.tasks where id = task_id)) as t
    union all
    select next.*, level.depth + 1 from level cross join lateral (
      select array_agg(c.id), array_agg(c.id) filter (where c.is_resumed)
      from taskledger._children_of(level.ids, level.resumed) c
    ) as next
    where level.ids is not null
  )
  select unnest(ids) from level where depth > 0
$$;

COMMENT ON FUNCTION taskledger._descendants(task_id uuid) IS 'Internal: the ids of all the tasks below a task, at any depth, with those that a resume has kept.';

CREATE FUNCTION taskledger._destroy_salts(keys bigint[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  found_in record;
  stored bytea;
begin
  -- Nearby keys share one search for their seals, since a search for each key would dominate a
  -- prune.
  for found_in in
    select s.position, array_agg(key) as keys
    from (
      select int8range(min(abs(key)), max(abs(key)), '[]') as ids, array_agg(key) as keys
      from unnest(_destroy_salts.keys) as key group by abs(key) / 1000
    ) as near
    cross join lateral (
      select position, first_event, last_event from taskledger.seals
      where int8range(first_event, last_event, '[]') && near.ids and first_event is not null
      offset 0
    ) as s
    join unnest(near.keys) as key on abs(key) between s.first_event and s.last_event
    group by s.position
  loop
    -- The concatenation reads the stored value once. Each substr would otherwise fetch it again.
    select s.salts || '' into stored from taskledger.seals s where s.position = found_in.position;
    update taskledger.seals s
    set salts = (
      select string_agg(
        case when key in (select unnest(found_in.keys)) then decode(repeat('00', 16), 'hex')
          else substr(stored, n::integer * 16 - 15, 16) end, '' order by n)
      from unnest(s.salt_keys) with ordinality as salt (key, n))
    where s.position = found_in.position;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._destroy_salts(keys bigint[]) IS 'Internal: overwrites salts, after which no guess can be tested against their hashes.';

CREATE FUNCTION taskledger._diverge(id uuid, worker text, token integer, cause text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  perform taskledger._stop_diverged(id, cause, false);
  return true;
end $$;

COMMENT ON FUNCTION taskledger._diverge(id uuid, worker text, token integer, cause text) IS 'Internal: stops a task whose replay does not fit its journal.';

CREATE FUNCTION taskledger._diverge_parked(id uuid, runs integer, worker text, cause text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  parked boolean;
begin
  perform taskledger._act_as(worker);
  select t.runs = _diverge_parked.runs and t.waiting_for is not null into parked
  from taskledger.tasks t where t.id = _diverge_parked.id
  for no key update skip locked;
  if not found then
    return case when not exists (select from taskledger.tasks t where t.id = _diverge_parked.id)
      then false end;
  elsif parked then
    perform taskledger._stop_diverged(id, cause, true);
  end if;
  return parked;
end $$;

COMMENT ON FUNCTION taskledger._diverge_parked(id uuid, runs integer, worker text, cause text) IS 'Internal: stops a parked task whose handler has gone on without it.';

CREATE TABLE taskledger.divergences (
    task_id uuid NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL,
    strayed boolean NOT NULL,
    cause text NOT NULL,
    root_id uuid,
    held_ids uuid[] NOT NULL,
    deadlines timestamp with time zone[] NOT NULL
);

COMMENT ON TABLE taskledger.divergences IS 'A row for each task that is in the phase diverged.';

COMMENT ON COLUMN taskledger.divergences.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.divergences.since IS 'When it diverged.';

COMMENT ON COLUMN taskledger.divergences.strayed IS 'Its handler went on while it was parked. Otherwise a replay did not fit its journal.';

COMMENT ON COLUMN taskledger.divergences.cause IS 'What was expected, and what the handler did.';

COMMENT ON COLUMN taskledger.divergences.root_id IS 'For a child, the task whose status message tells its client.';

COMMENT ON COLUMN taskledger.divergences.held_ids IS 'The task, and those that wait for it. Their deadlines do not run.';

COMMENT ON COLUMN taskledger.divergences.deadlines IS 'Their deadlines when it diverged.';

CREATE FUNCTION taskledger._divergence_of(task_id uuid) RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT d.cause FROM taskledger.divergences d WHERE (d.task_id = _divergence_of.task_id));

COMMENT ON FUNCTION taskledger._divergence_of(task_id uuid) IS 'Internal: why a task has diverged.';

CREATE FUNCTION taskledger._drop_unique_keys() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  new.sent_key := null;
  new.unique_key := null;
  return new;
end $$;

COMMENT ON FUNCTION taskledger._drop_unique_keys() IS 'Internal: keeps starts from joining a task whose arguments were edited, or that a parent now waits for.';

CREATE FUNCTION taskledger._due_waits(key text) RETURNS TABLE(task_id uuid, name text)
    LANGUAGE sql STABLE
    AS $$
  select s.task_id, s.name
  from taskledger.signal_keys k
  cross join lateral (
    select s.task_id, s.name from taskledger.task_steps s
    where s.key = k.key and s.state = 'waiting'
      and taskledger._in_time(k.sent_at, k.expires_at, s.keyed_at, s.wake_at)
    offset 0
  ) as s
  cross join lateral (select t.finished_at from taskledger.tasks t where t.id = s.task_id offset 0) as t
  where k.key = _due_waits.key and t.finished_at is null
$$;

COMMENT ON FUNCTION taskledger._due_waits(key text) IS 'Internal: the open waits that have yet to get the signal of this key.';

CREATE TABLE taskledger.plain_calls (
    task_id uuid NOT NULL,
    key text NOT NULL,
    sent_key text NOT NULL,
    holder uuid NOT NULL,
    request text,
    opened_at timestamp with time zone NOT NULL,
    asked_at timestamp with time zone,
    seen_at timestamp with time zone,
    ended_at timestamp with time zone,
    joined_at timestamp with time zone
);

COMMENT ON TABLE taskledger.plain_calls IS 'MCP calls without task support that have not had their result, so that a repeat can join their task.';

COMMENT ON COLUMN taskledger.plain_calls.task_id IS 'The task that the call made or joined.';

COMMENT ON COLUMN taskledger.plain_calls.key IS 'A hash of the owner, the tool and the arguments, which equal calls share.';

COMMENT ON COLUMN taskledger.plain_calls.sent_key IS 'A hash of the arguments as they were sent, which shows whether the task was edited.';

COMMENT ON COLUMN taskledger.plain_calls.holder IS 'The process that took the call.';

COMMENT ON COLUMN taskledger.plain_calls.request IS 'The call''s key in cancelled_requests, on the 2025 wire.';

COMMENT ON COLUMN taskledger.plain_calls.opened_at IS 'When the call made or joined its task.';

COMMENT ON COLUMN taskledger.plain_calls.asked_at IS 'When an equal call asked whether this one is still open. Its process clears it to say yes.';

COMMENT ON COLUMN taskledger.plain_calls.seen_at IS 'When its process last said so.';

COMMENT ON COLUMN taskledger.plain_calls.ended_at IS 'Equal calls that arrive from this time on are repeats. Null while it is open, and -infinity if it was cut short.';

COMMENT ON COLUMN taskledger.plain_calls.joined_at IS 'When a repeat last joined the task.';

CREATE FUNCTION taskledger._earlier_calls(key text, holder uuid) RETURNS SETOF taskledger.plain_calls
    LANGUAGE sql STABLE
    AS $$
  select * from taskledger.plain_calls c
  where c.key = _earlier_calls.key and not (
    c.holder = _earlier_calls.holder and c.ended_at is null
    and c.opened_at > now() - interval '100 ms')
$$;

COMMENT ON FUNCTION taskledger._earlier_calls(key text, holder uuid) IS 'Internal: the equal plain calls that a new one may be repeating.';

CREATE FUNCTION taskledger._earlier_start(owner text, tool text, key text, arguments text) RETURNS taskledger.tasks
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
declare
  task taskledger.tasks;
  kept taskledger.idempotency_keys;
  same boolean;
begin
  select * into task from taskledger.tasks t
  where (t.owner, t.tool, t.idempotency_key) = (owner, tool, key) and not t.expired;
  if task.expires_at <= now() then
    update taskledger.tasks t set expired = true where t.id = task.id;
  elsif found then
    same := taskledger.readable(task.arguments) = taskledger.readable(arguments::json);
  end if;

  if same is null then
    select * into kept from taskledger.idempotency_keys k
    where k.id = taskledger._idempotency_id(owner, tool, key);
    if not found then
      return null;
    end if;
    select * into task from taskledger.tasks t
    where t.id = kept.task_id and t.owner = owner and (t.expires_at <= now()) is not true;
    if not found then
      delete from taskledger.idempotency_keys k
      where k.id = kept.id and k.task_id is not distinct from kept.task_id;
      return null;
    end if;
    same := kept.arguments_hash = taskledger._unique_key('arguments', arguments);
  end if;

  if not same then
    raise exception 'This idempotency key was used with other arguments, for task %', task.id
      using errcode = 'TL409';
  end if;
  return task;
end $$;

COMMENT ON FUNCTION taskledger._earlier_start(owner text, tool text, key text, arguments text) IS 'Internal: the task that an idempotency key has returned before, unless it has expired.';

CREATE FUNCTION taskledger._earlier_starts_of(task taskledger.tasks) RETURNS TABLE(id uuid, resumed boolean)
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  if task.retry_of is null and task.parent_step is null then
    return query select task.id, true;
    return;
  end if;
  return query
  with recursive chain (id, resumed) as (
    values (task.id, true)
    union all
    select t.retry_of, c.resumed and t.origin_id is not null
    from chain c cross join lateral (
      select * from taskledger.tasks t where t.id = c.id and t.retry_of is not null offset 0) as t
  )
  select c.id, c.resumed from chain c
  union
  select twin.id, c.resumed
  from taskledger._earlier_starts_of((select p from taskledger.tasks p where p.id = task.parent_id)) c
  cross join lateral (
    select t.id from taskledger.tasks t
    where (t.parent_id, t.parent_step, t.parent_index) = (c.id, task.parent_step, task.parent_index)
      and t.tool = task.tool and t.arguments::text = task.arguments::text offset 0) as twin
  where c.id <> task.parent_id;
end $$;

COMMENT ON FUNCTION taskledger._earlier_starts_of(task taskledger.tasks) IS 'Internal: a task, and the earlier tasks that made the same call.';

CREATE FUNCTION taskledger._earlier_work(task taskledger.tasks) RETURNS text
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  equal uuid := case when task.unique_key is not null then taskledger._equal_undo(task) end;
begin
  if equal is not null then
    return format('it waits for the undo %s to succeed, or to be given up', equal);
  end if;
  return (
    with recursive family as (
      select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
      from taskledger.tasks t where t.id = coalesce(task.undo_of, task.retry_of)
      union all
      select c.* from family f cross join lateral (
        select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
        from taskledger.tasks t
        where f.has_children and t.parent_id = f.id and t.parent_step is not null
        union all
        -- A retry that was cancelled while it waited.
        select t.id, t.finished_at, t.has_children, t.has_undo, t.undo_waits, t.runs, t.retry_of
        from taskledger.tasks t where f.runs = 0 and t.id = f.retry_of and task.undo_of is null
      ) as c
    )
    select cause from family f cross join lateral (
      select case
        when f.finished_at is null and (task.undo_of is not null or f.has_undo)
          then format('it waits for the task %s to end', f.id)
        when f.has_undo or f.undo_waits then coalesce(
          (select format('it waits for code of the task %s to stop on %s', f.id, a.worker)
            from taskledger.live_attempts a
            where a.task_id = f.id and task.undo_of is not null limit 1),
          (select format('it waits for the undo %s', u.id) || case when u.finished_at is null then ''
              else ', which has failed. Retry that one, or proceed to give it up.' end
            from taskledger.tasks u
            where u.undo_of = f.id and u.id <> task.id and taskledger._is_open_undo(u)
              and (u.finished_at is null or task.undo_of is null)
            limit 1))
      end offset 0
    ) as why (cause)
    where cause is not null
    limit 1);
end $$;

COMMENT ON FUNCTION taskledger._earlier_work(task taskledger.tasks) IS 'Internal: what a new task must wait for, or null if it may start.';

CREATE FUNCTION taskledger._emitted(id uuid, worker text, token integer) RETURNS json
    LANGUAGE plpgsql
    AS $$
declare
  file taskledger.task_files := taskledger._lock_output(id, worker, token);
begin
  if file.content_id is null then
    return null;
  end if;
  return (
    select coalesce(json_agg(json_build_array(seq, count)), '[]') from (
      select seq, max(count) as count from taskledger.file_chunks
      where content_id = file.content_id and seq is not null group by seq
    ) as positions);
end $$;

COMMENT ON FUNCTION taskledger._emitted(id uuid, worker text, token integer) IS 'Internal: how many calls of ctx.emit are stored after each outcome, for a replay to pass over.';

CREATE FUNCTION taskledger._end_divergence(id uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform taskledger._give_time_back(id);
  update taskledger.tasks t
  set queued_at = now(), waiting_for = null, updated_at = now(),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_end_divergence.id) as shown
  where t.id = _end_divergence.id;
end $$;

COMMENT ON FUNCTION taskledger._end_divergence(id uuid) IS 'Internal: queues a diverged task.';

CREATE FUNCTION taskledger._end_task(id uuid, status text, message text, result json DEFAULT NULL::json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

COMMENT ON FUNCTION taskledger._end_task(id uuid, status text, message text, result json) IS 'Internal: gives a task a final status.';

CREATE FUNCTION taskledger._end_wait(id uuid, kind text, name text, value json, by text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.task_steps s
  set state = 'done', value = _end_wait.value, settled_at = now(),
    settled_by = coalesce(by, taskledger._actor())
  where (s.task_id, s.kind, s.name) = (id, _end_wait.kind, _end_wait.name)
    and s.state = 'waiting' and (s.wake_at is null or s.wake_at > now());
  if not found then
    return false;
  end if;
  perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  return true;
end $$;

COMMENT ON FUNCTION taskledger._end_wait(id uuid, kind text, name text, value json, by text) IS 'Internal: gives an open wait its value, and wakes its task.';

CREATE FUNCTION taskledger._ended_in_error(task_id uuid) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (SELECT t.is_error FROM taskledger.tasks t WHERE (t.id = _ended_in_error.task_id));

COMMENT ON FUNCTION taskledger._ended_in_error(task_id uuid) IS 'Internal: whether a task returned an error result.';

CREATE FUNCTION taskledger._enqueue_message(id uuid, value json, idempotency_key text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  max_messages constant integer := 1000;
  max_bytes constant integer := 1048576;
  task taskledger.tasks := taskledger._lock_task(id);
  hash text;
  earlier text;
begin
  if length(idempotency_key) not between 1 and 255 then
    raise exception 'An idempotency key has 1 to 255 characters' using errcode = 'TL400';
  elsif idempotency_key is not null then
    hash := taskledger._message_hash(value);
    select k.value_hash into earlier from taskledger.message_keys k
    where (k.task_id, k.key) = (task.id, idempotency_key);
    if earlier = hash then
      return false;
    elsif found then
      raise exception 'This idempotency key was used for another message' using errcode = 'TL409';
    end if;
  end if;

  if task.finished_at is not null then
    raise exception 'The task has finished: it is %, and takes no more messages.', task.status
      using errcode = 'TL409';
  elsif exists (select from taskledger.tools where name = task.tool and not runs_on_worker) then
    raise exception 'No worker runs the tool "%", so its tasks cannot receive messages.', task.tool
      using errcode = 'TL409';
  elsif octet_length(value::text) > max_bytes then
    raise exception 'The message is % bytes, over the limit of %.', octet_length(value::text), max_bytes
      using errcode = 'TL400';
  elsif (select count(*) from taskledger.task_messages m where m.task_id = task.id) >= max_messages then
    raise exception 'The task''s inbox is at its limit of % messages. Wait until it has received some.',
      max_messages using errcode = 'TL429';
  end if;

  insert into taskledger.task_messages (task_id, value) values (id, coalesce(value, 'null'));
  if idempotency_key is not null then
    insert into taskledger.message_keys (task_id, key, value_hash) values (id, idempotency_key, hash);
  end if;
  if task.has_messages is null then
    update taskledger.tasks t set has_messages = true where t.id = task.id;
  end if;
  if exists (
    select from taskledger.task_steps s
    where s.task_id = task.id and s.kind = 'message' and s.state = 'waiting'
  ) then
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  end if;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._enqueue_message(id uuid, value json, idempotency_key text) IS 'Internal: puts a message that has been checked in the task''s inbox.';

CREATE FUNCTION taskledger._enter_attempt(id uuid, worker text, token integer, lease_ms integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  insert into taskledger.live_attempts (task_id, worker, token, alive_until)
  values (id, worker, token, now() + taskledger._ms(lease_ms))
  on conflict do nothing;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._enter_attempt(id uuid, worker text, token integer, lease_ms integer) IS 'Internal: records an attempt whose code an undo would have to wait for.';

CREATE FUNCTION taskledger._entries_from(id uuid, from_step text) RETURNS TABLE(kind text, name text, afresh boolean)
    LANGUAGE plpgsql STABLE
    AS $$
#variable_conflict use_column
declare
  target taskledger.task_steps;
  cut integer;
  last_kept_at timestamptz;
begin
  select * into target from taskledger.task_steps s
  where s.task_id = id and s.name in (from_step, 'file:' || from_step)
    and s.kind not in ('patch', 'defaults', 'late', 'repeat', 'began', 'final', 'unheard', 'tail')
  order by s.name <> from_step, s.kind = 'failure' limit 1;
  if not found then
    raise exception 'Task % has no step or wait named "%"', id, from_step using errcode = 'TL400';
  end if;
  perform taskledger._raise_refusal(taskledger._from_refusal(from_step, target.inside), 'TL400');
  cut := coalesce(target.seq, target.call_seq, 2147483647);
  last_kept_at := (
    select max(greatest(s.created_at, s.settled_at)) from taskledger.task_steps s
    where s.task_id = id and s.seq < cut);

  return query
  with outermost as (
    select s.kind, s.name from taskledger.task_steps s
    where s.task_id = id and s.inside is null and s.kind not in ('defaults', 'repeat', 'final') and case
      when s.name = target.name and s.kind not in ('patch', 'late') then true
      when s.seq is not null then s.seq >= cut and coalesce(s.call_seq, s.seq) > cut
      when s.call_seq < 2147483647 then s.call_seq > cut
      -- Early signals, and steps that earlier releases stored with no seq, can only be ordered by
      -- time.
      when s.kind = 'step' and target.seq is not null then coalesce(s.created_at > last_kept_at, true)
      else s.created_at > target.created_at
    end
  )
  select *, true from outermost
  union all
  select s.kind, s.name, true from taskledger.task_steps s
  where s.task_id = id and s.inside in (select o.name from outermost o)
  union all
  select s.kind, s.name, false from taskledger.task_steps s
  where s.task_id = id and s.seq > cut and s.call_seq <= cut and s.next_calls is not null;
end $$;

COMMENT ON FUNCTION taskledger._entries_from(id uuid, from_step text) IS 'Internal: the entries of one call, and of all that came after it.';

CREATE FUNCTION taskledger._entry(id uuid, kind text, name text) RETURNS TABLE(kind text, name text, state text, seq integer, tries integer, by text, approvers text, bytes integer, value text)
    LANGUAGE sql STABLE
    AS $$
  select s.kind, s.name, s.state, s.seq, s.tries, s.settled_by, s.approvers,
    octet_length(s.value::text),
    case when octet_length(s.value::text) <= 16384 then s.value::text end
  from taskledger.task_steps s
  where (s.task_id, s.kind, s.name) = (id, _entry.kind, _entry.name)
$$;

COMMENT ON FUNCTION taskledger._entry(id uuid, kind text, name text) IS 'Internal: one row of a journal, as a worker reads it.';

CREATE FUNCTION taskledger._epoch_ms(at timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN floor((EXTRACT(epoch FROM at) * (1000)::numeric));

COMMENT ON FUNCTION taskledger._epoch_ms(at timestamp with time zone) IS 'Internal: a time, in whole milliseconds since 1970.';

CREATE FUNCTION taskledger._equal_task(owner text, tool text, sent_key text, unique_key text) RETURNS taskledger.tasks
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
  task taskledger.tasks;
begin
  select * into task from taskledger.tasks t
  where (t.sent_key, t.owner, t.tool) = (sent_key, owner, tool) and t.finished_at is null
  for key share;
  if not found then
    select * into task from taskledger.tasks t
    where (t.unique_key, t.owner, t.tool) = (unique_key, owner, tool) and t.finished_at is null
    for key share;
  end if;
  return task;
end $$;

COMMENT ON FUNCTION taskledger._equal_task(owner text, tool text, sent_key text, unique_key text) IS 'Internal: the unfinished task that a start with these keys would join.';

CREATE FUNCTION taskledger._is_open_undo(t taskledger.tasks) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (((t).undo_of IS NOT NULL) AND (((t).status <> 'completed'::text) OR (t).is_error) AND ((t).undo_closed IS NULL));

COMMENT ON FUNCTION taskledger._is_open_undo(t taskledger.tasks) IS 'Internal: whether a task is an undo that is unfinished, or has failed and waits for an operator.';

CREATE FUNCTION taskledger._equal_undo(task taskledger.tasks) RETURNS uuid
    LANGUAGE sql STABLE
    RETURN (SELECT u.id FROM taskledger.tasks u WHERE (((u.unique_key = ('undo '::text || (_equal_undo.task).unique_key)) AND (u.owner = (_equal_undo.task).owner) AND (u.tool = (_equal_undo.task).tool)) AND taskledger._is_open_undo(u.*)) LIMIT 1);

COMMENT ON FUNCTION taskledger._equal_undo(task taskledger.tasks) IS 'Internal: for a task of a unique tool, the open undo of an equal one.';

CREATE FUNCTION taskledger._erase_copies(ids uuid[], holders uuid[], phrases text[]) RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
declare
  gone constant text := 'It was erased';
  rewritten uuid[];
  finals bigint[];
  erased integer;
begin
  -- A worker locks a task before its steps, so this does too.
  perform from taskledger.tasks where id = any (holders) order by id for no key update;
  perform taskledger._count_edit(holders);

  -- A replay sees the child as failed, and a resume does not run it again.
  with outcome as (
    update taskledger.child_outcomes
    set result = null, failure = gone, latest_id = coalesce(latest_id, child_id), had_journal = true
    where task_id = any (holders) and child_id = any (ids)
    returning task_id, name
  )
  update taskledger.task_steps s set value = null
  where (s.task_id, s.name) in (select * from outcome) and s.kind = 'children'
    and json_typeof(s.value) = 'object';

  -- An error goes up through each ancestor that does not catch it.
  update taskledger.child_outcomes set failure = gone
  where task_id = any (holders) and child_id = any (holders) and taskledger._quotes(failure, phrases);

  update taskledger.task_steps
  set message = gone,
    value = '{"error":{"classes":["Error"],"name":"Error","message":"It was erased","properties":{}}}'
  where task_id = any (holders) and kind = 'failure'
    and taskledger._quotes(concat_ws(' ', message, value), phrases);

  update taskledger.task_logs set message = gone, fields = null, stack = null
  where task_id = any (holders) and taskledger._quotes(concat_ws(' ', message, fields, stack), phrases);

  rewritten := array(
    select id from taskledger.tasks
    where id = any (holders) and taskledger._quotes(taskledger.readable(error) ->> 'message', phrases));
  perform set_config('taskledger.erasing', 'on', true);
  update taskledger.tasks
  set status_message = case when taskledger._quotes(status_message, phrases) then gone else status_message end,
    last_error = case when taskledger._quotes(last_error, phrases) then gone else last_error end,
    error = case when id = any (rewritten) then '{"code":-32603,"message":"It was erased"}' else error end
  where id = any (holders)
    and (id = any (rewritten) or taskledger._quotes(concat_ws(' ', status_message, last_error), phrases));
  perform set_config('taskledger.erasing', '', true);
  -- The erased status message may have held other children's questions. A worker shows them again.
  insert into taskledger.follow_ups (task_id)
  select id from taskledger.tasks where id = any (holders) and asked_at is not null;

  finals := array(
    select id from taskledger.task_events where task_id = any (rewritten) and event = 'failed');
  erased := taskledger._erase_events(finals || array(
    select id from taskledger.task_events
    -- The message of a first event holds only the links that an erasure follows.
    where task_id = any (holders) and event <> 'created'
      and taskledger._quotes(concat_ws(' ', message, detail), phrases)));
  -- The old error could be guessed against the hash of the payload.
  perform taskledger._destroy_salts(array(select -id from unnest(finals) as id));
  return erased;
end $$;

COMMENT ON FUNCTION taskledger._erase_copies(ids uuid[], holders uuid[], phrases text[]) IS 'Internal: erases the results, errors and questions of these tasks from the tasks that stay.';

CREATE FUNCTION taskledger._erase_events(ids bigint[]) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  erased bigint[];
begin
  perform pg_advisory_xact_lock(taskledger._history_lock());
  -- The history refuses every UPDATE, so each row is taken out and put back under its id.
  perform set_config('taskledger.pruning', 'on', true);
  with taken as (
    delete from taskledger.task_events
    where id = any (ids) and event not in ('pruned', 'erased')
      and (actor <> 'erased' or num_nonnulls(owner, message, detail) > 0)
    returning *
  ), blanked as (
    insert into taskledger.task_events (id, task_id, at, event, status, attempt, tool, db_user, actor)
    overriding system value
    select id, task_id, at, event, status, attempt, tool, db_user, 'erased' from taken
    returning id
  )
  select array(select id from blanked) into erased;
  perform set_config('taskledger.pruning', '', true);

  insert into taskledger.task_events (task_id, event, status, attempt, tool, actor, message, detail)
  select task_id, 'erased', status, attempt, tool, taskledger._actor(),
    format('The personal data of %s events', cardinality(events)),
    json_build_object('events', events)
  from taskledger.task_events
  join (
    select max(id) as id, array_agg(id order by id) as events
    from taskledger.task_events where id = any (erased) group by task_id
  ) as latest using (id);

  -- A task that stays keeps the salt of its payload, so that its result can still be verified.
  perform taskledger._destroy_salts(erased || array(
    select -e.id from taskledger.task_events e
    where e.task_id = any (array(select task_id from taskledger.task_events where id = any (erased)))
      and e.event in ('completed', 'failed', 'cancelled')
      and not exists (select from taskledger.tasks t where t.id = e.task_id)));
  return cardinality(erased);
end $$;

COMMENT ON FUNCTION taskledger._erase_events(ids bigint[]) IS 'Internal: blanks the personal fields of events, destroys their salts, and records that.';

CREATE FUNCTION taskledger._erase_keys(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  keys text[] := array(
    select s.key from taskledger.task_steps s
    where s.task_id = any (ids) and s.key is not null and not exists (
      select from taskledger.task_steps other where other.key = s.key and other.task_id <> all (ids)));
begin
  if keys <> '{}' then
    delete from taskledger.signal_keys where key = any (keys);
    delete from taskledger.key_checks where key = any (keys);
  end if;
end $$;

COMMENT ON FUNCTION taskledger._erase_keys(ids uuid[]) IS 'Internal: removes the kept signals that only these tasks have waited for.';

CREATE FUNCTION taskledger._erase_selected(ids uuid[]) RETURNS void
    LANGUAGE sql
    SET jit TO 'off'
    AS $$
  update taskledger.selection_batches b
  set task_ids = array(
      select case when id = any (ids) then '00000000-0000-0000-0000-000000000000' else id end
      from unnest(b.task_ids) as id),
    outcome = jsonb_set(b.outcome::jsonb, '{refused}', (b.outcome -> 'refused')::jsonb - ids::text[])
  where (b.selection_id, b.number) in (
    select s.selection_id, s.number from taskledger.selection_batches s
    where (s.outcome -> 'refused')::jsonb ?| ids::text[]
      or (select bool_or(id in (select unnest(ids))) from unnest(s.task_ids) as id)
    for update skip locked)
$$;

COMMENT ON FUNCTION taskledger._erase_selected(ids uuid[]) IS 'Internal: takes the ids of erased tasks out of the selections of bulk changes.';

CREATE FUNCTION taskledger._erase_tasks(ids uuid[], OUT tasks integer, OUT events integer) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  perform taskledger._erase_keys(ids), taskledger._erase_selected(ids);
  delete from taskledger.tasks where id = any (ids);
  get diagnostics tasks = row_count;
  -- follow_ups holds the names of steps, and no foreign key removes its rows.
  delete from taskledger.follow_ups where task_id = any (ids);
  events := taskledger._erase_events(
    array(select id from taskledger.task_events where task_id = any (ids)));
end $$;

COMMENT ON FUNCTION taskledger._erase_tasks(ids uuid[], OUT tasks integer, OUT events integer) IS 'Internal: removes tasks and erases their events, and returns how many of each.';

CREATE FUNCTION taskledger._event_writers() RETURNS SETOF text
    LANGUAGE sql
    AS $$
  select case when pid is null then 'prepared' else virtualtransaction end
  from pg_locks
  where relation = 'taskledger.task_events'::regclass and mode = 'RowExclusiveLock'
    and database = (select oid from pg_database where datname = current_database())
$$;

COMMENT ON FUNCTION taskledger._event_writers() IS 'Internal: the transactions that may hold events which are not committed yet.';

CREATE FUNCTION taskledger._events(ids bigint[]) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'id', e.id, 'at', taskledger._epoch_ms(e.at), 'taskId', e.task_id, 'rootId', t.root_id,
      'tool', e.tool, 'approvers', asked.approvers, 'name', kind.name,
      'owner', case when e.actor <> 'erased' or e.event <> 'asked' then coalesce(e.owner, t.owner) end,
      'status', case kind.name when 'task.input_required' then 'input_required' else e.status end
    ) order by e.id), '[]')
    from taskledger.task_events e
    left join lateral (
      select owner, root_id from taskledger.tasks where id = e.task_id offset 0
    ) as t on true
    cross join lateral (
      select case e.event when 'asked' then taskledger.readable(e.detail) ->> 'approvers' end offset 0
    ) as asked (approvers)
    cross join lateral (
      select case
        when e.event in ('completed', 'failed', 'cancelled') then 'task.finished'
        when asked.approvers is not null then 'approval.requested'
        else 'task.input_required'
      end
    ) as kind (name)
    where e.id = any (ids) and (
      e.event in ('completed', 'failed', 'cancelled', 'asked')
      or (e.event = 'status_changed' and e.status = 'input_required' and not exists (
        select from taskledger.tools p where p.name = e.tool and p.runs_on_worker))));
end $$;

COMMENT ON FUNCTION taskledger._events(ids bigint[]) IS 'Internal: those of these rows of the history that subscribers and hooks hear of. An erased one has no owner.';

CREATE FUNCTION taskledger._few_tasks(tool text, owner text) RETURNS uuid[]
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  most constant integer := 2000;
  ids uuid[];
begin
  if owner is not null then
    ids := array(
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and not t.expired
      union all
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and t.expired
      limit most + 1);
  end if;
  if tool is not null and (ids is null or cardinality(ids) > most) then
    ids := array(
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is null and t.worker is null
      union all
      select t.id from taskledger.tasks t where t.tool = _few_tasks.tool and t.worker is not null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and not t.suspect and t.held_for is null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and t.suspect
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.held_for is not null and t.finished_at is null
      limit most + 1);
  end if;
  return case when cardinality(ids) <= most then ids end;
end $$;

COMMENT ON FUNCTION taskledger._few_tasks(tool text, owner text) IS 'Internal: the ids of an owner''s tasks, or else of a tool''s. Null if each has more than 2,000.';

CREATE FUNCTION taskledger._find_in(arguments json, part text) RETURNS json
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
  margin constant integer := 30;
  deepest constant integer := 20;
  quoted text := lower(to_jsonb(part)::text);
  escaped text := substr(quoted, 2, length(quoted) - 2);
  node jsonb := taskledger.readable(arguments);
  path text := 'arguments';
  member record;
  whole text;
  start integer;
  stop integer;
begin
  for level in 1..deepest loop
    select * into member from (
      select '.' || e.key as step, e.key, e.value
      from jsonb_each(case when jsonb_typeof(node) = 'object' then node end) as e
      union all
      select format('[%s]', e.n - 1), '', e.value
      from jsonb_array_elements(case when jsonb_typeof(node) = 'array' then node end)
        with ordinality as e (value, n)
    ) as m
    where strpos(lower(m.value::text), escaped) > 0 or strpos(lower(m.key), lower(part)) > 0
    limit 1;
    exit when not found;
    path := path || member.step;
    node := member.value;
  end loop;

  whole := coalesce(node #>> '{}', 'null');
  start := greatest(strpos(lower(whole), lower(part)) - margin, 1);
  stop := start + length(part) + 2 * margin;
  return json_build_object('in', left(path, 200), 'excerpt', concat(
    case when start > 1 then '…' end,
    substr(whole, start, stop - start),
    case when stop <= length(whole) then '…' end));
end $$;

COMMENT ON FUNCTION taskledger._find_in(arguments json, part text) IS 'Internal: the path of the first argument that holds this text, and the text around it.';

CREATE FUNCTION taskledger._finished_before(task_id uuid, at timestamp with time zone) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (EXISTS (SELECT FROM taskledger.tasks t WHERE ((t.id = _finished_before.task_id) AND (t.finished_at < _finished_before.at))));

COMMENT ON FUNCTION taskledger._finished_before(task_id uuid, at timestamp with time zone) IS 'Internal: whether a task finished before a time.';

CREATE FUNCTION taskledger._first_name(name text, request json) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN COALESCE(CASE WHEN (strpos(name, '#'::text) > 0) THEN ((taskledger.readable(request) -> 'refused'::text) ->> 'first'::text) ELSE NULL::text END, name);

COMMENT ON FUNCTION taskledger._first_name(name text, request json) IS 'Internal: the name that a question had before any answer to it was refused.';

CREATE FUNCTION taskledger._fix_deadline() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  new.deadline_credit := null;
  return new;
end $$;

COMMENT ON FUNCTION taskledger._fix_deadline() IS 'Internal: makes a deadline stand that an operator has brought forward.';

CREATE FUNCTION taskledger._follow_ends(children uuid[], unstarted boolean[], others uuid[], failed uuid[], undone uuid[], with_messages uuid[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_nestloop TO 'on'
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
declare
  parents uuid[];
begin
  if with_messages is not null then
    perform taskledger._give_up_messages(with_messages);
  end if;
  if children is not null then
    parents := taskledger._record_outcomes(children, unstarted);
  end if;
  insert into taskledger.follow_ups (task_id) select distinct unnest(others);
  -- Each level of a tree nests one more trigger. Past this depth, a worker does the rest.
  if pg_trigger_depth() < 8 then
    perform taskledger._follow_up(parents || others);
  end if;
  if undone is not null then
    perform taskledger._make_undos(undone);
  end if;
  if failed is not null then
    perform taskledger._start_alerts(failed);
  end if;
end $$;

COMMENT ON FUNCTION taskledger._follow_ends(children uuid[], unstarted boolean[], others uuid[], failed uuid[], undone uuid[], with_messages uuid[]) IS 'Internal: tells parents, cancels children, and starts undos and onFailure tasks.';

CREATE FUNCTION taskledger._follow_up(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  target uuid;
  unfinished boolean;
  note record;
begin
  for target in select distinct unnest(ids) loop
    select t.finished_at is null into unfinished from taskledger.tasks t where t.id = target
    for no key update skip locked;
    continue when not found and exists (select from taskledger.tasks t where t.id = target);

    continue when unfinished is not true and taskledger._cancels_left() = 0;

    for note in
      with taken as (delete from taskledger.follow_ups f where f.task_id = target returning *)
      select name, sum(finished)::integer as finished, sum(freed)::integer as freed,
        (array_agg(failed_index) filter (where failed_index is not null))[1] as failed_index
      from taken group by name
    loop
      if unfinished is not true then
        perform taskledger._cancel_children(target, note.name);
      elsif note.name is null then
        perform taskledger._show_questions(target);
      else
        perform taskledger._count_down(
          target, note.name, note.finished, note.freed, note.failed_index);
      end if;
    end loop;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._follow_up(ids uuid[]) IS 'Internal: acts on what is in follow_ups for these tasks.';

CREATE FUNCTION taskledger._from_refusal(name text, inside text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN (((('The step "'::text || name) || '" ran inside the step "'::text) || inside) || '". Resume from that one.'::text);

COMMENT ON FUNCTION taskledger._from_refusal(name text, inside text) IS 'Internal: why a resume cannot start from this entry, or null if it can.';

CREATE FUNCTION taskledger._give_time_back(id uuid) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  ended taskledger.divergences;
  lost interval;
  held record;
begin
  delete from taskledger.divergences d where d.task_id = id returning * into ended;
  lost := now() - ended.since;
  for held in
    select t.id, t.parent_id, t.parent_step, h.deadline + lost as deadline
    from unnest(ended.held_ids, ended.deadlines) as h (id, deadline)
    join taskledger.tasks t on t.id = h.id
  loop
    update taskledger.tasks t set deadline_at = held.deadline
    where t.id = any (array(
      -- Another diverged child may have moved it further.
      select own.id from taskledger.tasks own
      where own.id = held.id and own.finished_at is null and own.deadline_at < held.deadline
      for no key update skip locked
    ) || array(
      -- The map's items that waited for their turn behind it. They can be many, so when several
      -- children of one map diverged together, only the first moves their deadlines.
      select c.id from taskledger.tasks c
      where (c.parent_id, c.parent_step) = (held.parent_id, held.parent_step)
        and c.waiting_for = 'turn' and c.deadline_at < held.deadline - lost / 2
      for no key update skip locked));
  end loop;
  insert into taskledger.follow_ups (task_id) select ended.root_id where ended.root_id is not null;
end $$;

COMMENT ON FUNCTION taskledger._give_time_back(id uuid) IS 'Internal: ends a divergence, and moves the deadlines that it had stopped.';

CREATE FUNCTION taskledger._give_unique_keys(tool text, ids uuid[]) RETURNS uuid[]
    LANGUAGE plpgsql
    SET lock_timeout TO '5ms'
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_hashjoin TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
  path text := (select t.unique_path from taskledger.tools t where t.name = tool);
  defaults json := (select t.unique_defaults from taskledger.tools t where t.name = tool);
  locked uuid[];
begin
  locked := array(
    select t.id from taskledger.tasks t where t.id = any (ids) for no key update skip locked);
  with keyed as materialized (
    select t.id, t.owner, sent,
      coalesce(taskledger._key_with_defaults(path, t.arguments::text, defaults), sent) as key
    from taskledger.tasks t, taskledger._unique_key(path, t.arguments::text) as sent
    where t.id = any (locked) and t.finished_at is null and taskledger._can_be_shared(t)
  )
  update taskledger.tasks t set sent_key = oldest.sent, unique_key = oldest.key
  from (
    select distinct on (k.owner, k.key) k.* from keyed k
    where k.key is not null and (
      select true from taskledger.tasks e
      where (e.sent_key = k.sent or e.unique_key = k.key)
        and (e.owner, e.tool) = (k.owner, tool) and e.finished_at is null
      limit 1) is null
    order by k.owner, k.key, k.id
  ) as oldest
  where t.id = oldest.id;
  return array(
    select t.id from taskledger.tasks t where t.id = any (ids) except select unnest(locked));
exception when unique_violation or lock_not_available then
  return ids;
end $$;

COMMENT ON FUNCTION taskledger._give_unique_keys(tool text, ids uuid[]) IS 'Internal: lets starts join tasks that are older than their tool''s unique. Returns those to try again.';

CREATE FUNCTION taskledger._give_up_messages(ids uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.task_steps set state = 'timed_out'
  where task_id = any (ids) and kind = 'unheard' and state = 'again';
  update taskledger.task_messages set unreceived = true where task_id = any (ids);
end $$;

COMMENT ON FUNCTION taskledger._give_up_messages(ids uuid[]) IS 'Internal: marks the messages that these finished tasks will never receive.';

CREATE FUNCTION taskledger._grow_tree(id uuid, name text, added integer, at_most integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  grown integer;
begin
  insert into taskledger.trees as tree (task_id, size) values (id, 1 + added)
  on conflict (task_id) do update set size = tree.size + added
  returning tree.size into grown;
  perform taskledger._check_tree(id, name, grown, at_most);
end $$;

COMMENT ON FUNCTION taskledger._grow_tree(id uuid, name text, added integer, at_most integer) IS 'Internal: counts new children into their tree, or refuses them.';

CREATE FUNCTION taskledger._guard_task() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
  result jsonb;
begin
  if new.id <> old.id then
    raise exception 'The id of task % cannot be changed', old.id using errcode = 'TL409';
  end if;

  if old.finished_at is not null then
    if (new.status, new.is_error, new.finished_at, new.result::text, new.error::text)
      is distinct from (old.status, old.is_error, old.finished_at, old.result::text, old.error::text)
      -- An erasure takes a child's error out of its ancestors.
      and not (current_setting('taskledger.erasing', true) is not distinct from 'on'
        and has_function_privilege('taskledger._erase_copies(uuid[], uuid[], text[])', 'execute')
        and (new.status, new.is_error, new.finished_at, new.result::text)
          is not distinct from (old.status, old.is_error, old.finished_at, old.result::text))
    then
      raise exception 'Task % is %, which is final', old.id, old.status
        using errcode = 'TL409', hint = 'taskledger.retry(id) starts a new task like it.';
    end if;
    new.expired := new.expired and coalesce(new.expires_at <= now(), false);
    return new;
  end if;

  -- For a child, _after_end does this, and gives its ancestors their time back.
  if old.waiting_for = 'diverged' and old.root_id is null then
    delete from taskledger.divergences where task_id = old.id;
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

COMMENT ON FUNCTION taskledger._guard_task() IS 'Internal: keeps a final task final, and completes the row of one that finishes.';

CREATE FUNCTION taskledger._hand_back(id uuid, worker text, token integer, reason text, ms double precision, message text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

COMMENT ON FUNCTION taskledger._hand_back(id uuid, worker text, token integer, reason text, ms double precision, message text) IS 'Internal: frees a task from its worker, at no cost in attempts.';

CREATE FUNCTION taskledger._has_room(tool text, limits jsonb, owner text, arguments json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  if limits is null then
    return true;
  elsif not taskledger._lock_limits(limits) then
    return false;
  end if;
  return not exists (
    select from taskledger._rooms(
      limits, taskledger._count_running(tool, limits), owner, taskledger._limit_key(limits, arguments))
    where room <= 0);
end $$;

COMMENT ON FUNCTION taskledger._has_room(tool text, limits jsonb, owner text, arguments json) IS 'Internal: whether its limits let one task start. If so, they stay locked for this claim.';

CREATE FUNCTION taskledger._starters(id uuid) RETURNS text[]
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
  -- A resumed parent adopts children that were made before the resume, and so lack its names.
  return nullif(array(
    with recursive line (parent_id, started_by) as (
      select t.parent_id, t.started_by from taskledger.tasks t where t.id = _starters.id
      union
      select p.* from line cross join lateral (
        select t.parent_id, t.started_by from taskledger.tasks t where t.id = line.parent_id offset 0
      ) as p
    )
    select distinct unnest(started_by) from line), '{}');
end $$;

COMMENT ON FUNCTION taskledger._starters(id uuid) IS 'Internal: who has scheduled, run, retried or resumed a task, or one that it stems from.';

CREATE FUNCTION taskledger._has_started(person text, id uuid) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (SELECT COALESCE((_has_started.person = ANY ((t.owner || taskledger._starters(t.id)))), false) AS "coalesce" FROM taskledger.tasks t WHERE (t.id = _has_started.id));

COMMENT ON FUNCTION taskledger._has_started(person text, id uuid) IS 'Internal: whether this person is a task''s owner or one of its starters, and so cannot approve it.';

CREATE FUNCTION taskledger._held_back(tool text, owner text, arguments json) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
  policy record;
  key text;
begin
  select p.paused, taskledger._limits_of(p) as limits into policy
  from taskledger.tools p where p.name = tool;
  if policy.paused then
    return 'the tool is paused';
  elsif policy.limits is null then
    return null;
  end if;
  key := taskledger._limit_key(policy.limits, arguments);
  return (
    select concat(
      'waits for the ',
      case when r.retry_ms is null then 'concurrency limit of ' || (r.rule ->> 'concurrency')
        else format('rate limit of %s per %s ms', r.rule ->> 'rate', r.rule ->> 'perMs') end,
      ' of the group ' || (r.rule ->> 'group'),
      ' for ' || r.by || ' ' || to_json(taskledger._key_by(r.by, owner, key)))
    from taskledger._rooms(
      policy.limits, taskledger._count_running(tool, policy.limits), owner, key) as r
    where r.room <= 0
    limit 1);
end $$;

COMMENT ON FUNCTION taskledger._held_back(tool text, owner text, arguments json) IS 'Internal: why a queued task does not start, if a pause or a limit is the reason.';

CREATE FUNCTION taskledger._hint(kind text, id uuid DEFAULT NULL::uuid) RETURNS void
    LANGUAGE sql
    RETURN pg_notify('taskledger'::text, concat_ws(' '::text, 'sql', kind, "right"((id)::text, 8)));

COMMENT ON FUNCTION taskledger._hint(kind text, id uuid) IS 'Internal: wakes the processes that listen.';

CREATE FUNCTION taskledger._history_lock() RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN hashtextextended('taskledger history'::text, (0)::bigint);

COMMENT ON FUNCTION taskledger._history_lock() IS 'Internal: the key of the advisory lock that keeps sealing apart from pruning and erasure.';

CREATE FUNCTION taskledger._holds(task_worker text, task_token integer, worker text, token integer) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (((task_worker = worker) AND (task_token = token)) IS TRUE);

COMMENT ON FUNCTION taskledger._holds(task_worker text, task_token integer, worker text, token integer) IS 'Internal: the fence, which tells whether an attempt still holds its task.';

CREATE FUNCTION taskledger._idempotency_id(owner text, tool text, key text) RETURNS text
    LANGUAGE sql STABLE
    RETURN encode(sha256(convert_to((json_build_array(owner, tool, key))::text, 'UTF8'::name)), 'base64'::text);

COMMENT ON FUNCTION taskledger._idempotency_id(owner text, tool text, key text) IS 'Internal: the id of a row of idempotency_keys.';

CREATE FUNCTION taskledger._in_time(sent_at timestamp with time zone, expires_at timestamp with time zone, keyed_at timestamp with time zone, wake_at timestamp with time zone) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((keyed_at < expires_at) AND (sent_at <= COALESCE(wake_at, 'infinity'::timestamp with time zone)));

COMMENT ON FUNCTION taskledger._in_time(sent_at timestamp with time zone, expires_at timestamp with time zone, keyed_at timestamp with time zone, wake_at timestamp with time zone) IS 'Internal: whether a wait began before a signal expired, and had not timed out when it was sent.';

CREATE FUNCTION taskledger._insert_tasks(requests json, hint boolean DEFAULT false, parent taskledger.tasks DEFAULT NULL::taskledger.tasks) RETURNS SETOF taskledger.tasks
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    AS $$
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

COMMENT ON FUNCTION taskledger._insert_tasks(requests json, hint boolean, parent taskledger.tasks) IS 'Internal: creates a batch of tasks.';

CREATE FUNCTION taskledger._is_abandoned(parent_id uuid, parent_step text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  waits boolean;
begin
  while parent_step is not null loop
    select t.parent_id, t.parent_step, t.finished_at is null and (
      select s.state = 'waiting' from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (t.id, 'children', _is_abandoned.parent_step))
    into parent_id, parent_step, waits
    from taskledger.tasks t where t.id = _is_abandoned.parent_id;
    if waits is not true then
      return true;
    end if;
  end loop;
  return false;
end $$;

COMMENT ON FUNCTION taskledger._is_abandoned(parent_id uuid, parent_step text) IS 'Internal: whether a child''s parent, or one further up, no longer waits for it.';

CREATE FUNCTION taskledger._is_adapter_row(task taskledger.tasks) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select task.deadline_at is null and task.created_by is not null and task.attempt = 0
    and (task.finished_at is not null or task.waiting_for is not distinct from 'outside')
$$;

COMMENT ON FUNCTION taskledger._is_adapter_row(task taskledger.tasks) IS 'Internal: whether drizzleTaskAdapter made this row, whose TTL then counts from creation.';

CREATE TABLE taskledger.schedules (
    name text NOT NULL,
    cron text NOT NULL,
    time_zone text DEFAULT 'UTC'::text NOT NULL,
    tool text NOT NULL,
    arguments json DEFAULT '{}'::json NOT NULL,
    owner text DEFAULT 'local'::text NOT NULL,
    scopes text[] DEFAULT '{}'::text[] NOT NULL,
    overlap text DEFAULT 'skip'::text NOT NULL,
    paused boolean DEFAULT false NOT NULL,
    next_at timestamp with time zone DEFAULT now(),
    last_at timestamp with time zone,
    last_task_id uuid,
    skipped_at timestamp with time zone,
    problem text,
    declared_in text[] DEFAULT '{}'::text[] NOT NULL,
    started_by text[],
    CONSTRAINT schedule_makes_a_task CHECK (((json_typeof(arguments) = 'object'::text) AND (overlap = ANY (ARRAY['skip'::text, 'allow'::text])) AND ((length(name) >= 1) AND (length(name) <= 255)) AND ((length(tool) >= 1) AND (length(tool) <= 255)) AND ((length(owner) >= 1) AND (length(owner) <= 255)) AND isfinite(next_at)))
);

COMMENT ON TABLE taskledger.schedules IS 'Tasks that start at set times. schedule_overview is easier to read.';

COMMENT ON COLUMN taskledger.schedules.name IS 'The name of the schedule.';

COMMENT ON COLUMN taskledger.schedules.cron IS 'Five fields, or six with seconds first.';

COMMENT ON COLUMN taskledger.schedules.time_zone IS 'The zone in which cron is read.';

COMMENT ON COLUMN taskledger.schedules.tool IS 'The tool that it starts.';

COMMENT ON COLUMN taskledger.schedules.arguments IS 'The arguments of its tasks.';

COMMENT ON COLUMN taskledger.schedules.owner IS 'The owner of its tasks.';

COMMENT ON COLUMN taskledger.schedules.scopes IS 'The scopes of its tasks.';

COMMENT ON COLUMN taskledger.schedules.overlap IS 'What a time does while the last run is unfinished: skip or allow.';

COMMENT ON COLUMN taskledger.schedules.paused IS 'Its times pass without a run until taskledger.unpause().';

COMMENT ON COLUMN taskledger.schedules.next_at IS 'No earlier time will run. A process moves it on to the next time of cron.';

COMMENT ON COLUMN taskledger.schedules.last_at IS 'The time of its last run.';

COMMENT ON COLUMN taskledger.schedules.last_task_id IS 'The task of its last run.';

COMMENT ON COLUMN taskledger.schedules.skipped_at IS 'The latest time that was skipped since its last run.';

COMMENT ON COLUMN taskledger.schedules.problem IS 'Why its cron or time_zone cannot be read.';

COMMENT ON COLUMN taskledger.schedules.declared_in IS 'The schedule_declarations that have it. Empty for one that was made at run time.';

COMMENT ON COLUMN taskledger.schedules.started_by IS 'The operators who made or replaced it. They cannot approve its tasks.';

CREATE FUNCTION taskledger._is_held_up(schedule taskledger.schedules) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  return schedule.overlap = 'skip' and exists (
    select from taskledger.tasks t where t.id = schedule.last_task_id and (t.finished_at is null
      or (t.has_undo and taskledger._latest_undo(t.id) ->> 'state' = 'undoing')));
end $$;

COMMENT ON FUNCTION taskledger._is_held_up(schedule taskledger.schedules) IS 'Internal: whether a schedule''s last run, unfinished or still being undone, forbids another.';

CREATE FUNCTION taskledger._is_in_phase(t taskledger.tasks, phase text) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE phase WHEN 'expired'::text THEN ((t).expires_at <= now()) WHEN 'finished'::text THEN (((t).finished_at IS NOT NULL) AND COALESCE(((t).expires_at > now()), true)) WHEN 'running'::text THEN ((t).worker IS NOT NULL) ELSE (((t).finished_at IS NULL) AND ((t).worker IS NULL) AND CASE phase WHEN 'queued'::text THEN (((t).queued_at IS NOT NULL) AND (((NOT (t).suspect) AND ((t).held_for IS NULL)) OR (t).suspect OR ((t).held_for IS NOT NULL))) ELSE (((t).queued_at IS NULL) AND CASE phase WHEN 'sleeping'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'sleep'::text) WHEN 'waiting for an answer'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'answer'::text) WHEN 'waiting for a signal'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'signal'::text) WHEN 'waiting for a message'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'message'::text) WHEN 'waiting for children'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'children'::text) WHEN 'waiting for its turn'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'turn'::text) WHEN 'waiting for earlier work'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'earlier'::text) WHEN 'diverged'::text THEN (COALESCE((t).waiting_for, 'outside'::text) = 'diverged'::text) WHEN 'waiting for an outside worker'::text THEN (((t).wake_at IS NULL) AND (COALESCE((t).waiting_for, 'outside'::text) = ANY (ARRAY['outside'::text, 'backoff'::text, 'retry_after'::text]))) WHEN 'backing off'::text THEN (((t).wake_at IS NOT NULL) AND (COALESCE((t).waiting_for, 'outside'::text) = ANY (ARRAY['outside'::text, 'backoff'::text, 'retry_after'::text])) AND (((t).failures > 0) OR (COALESCE((t).waiting_for, 'outside'::text) <> 'outside'::text))) WHEN 'scheduled'::text THEN (((t).wake_at IS NOT NULL) AND ((t).failures = 0) AND (COALESCE((t).waiting_for, 'outside'::text) = 'outside'::text)) ELSE NULL::boolean END) END) END;

COMMENT ON FUNCTION taskledger._is_in_phase(t taskledger.tasks, phase text) IS 'Internal: whether a task is in the phase of this name. Null means that it is not.';

CREATE FUNCTION taskledger._is_kept(state text, blamed boolean, next_calls text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN ((state = ANY (ARRAY['done'::text, 'timed_out'::text])) AND ((NOT blamed) OR (next_calls IS NOT NULL)));

COMMENT ON FUNCTION taskledger._is_kept(state text, blamed boolean, next_calls text[]) IS 'Internal: whether an entry''s outcome stands, so that a resume does not make its call again.';

CREATE FUNCTION taskledger._is_refused(t taskledger.tasks) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN CASE WHEN (strpos(((t).error)::text, '"refused"'::text) > 0) THEN (taskledger.readable((t).error) ? 'refused'::text) ELSE false END;

COMMENT ON FUNCTION taskledger._is_refused(t taskledger.tasks) IS 'Internal: whether a task failed because a rule or an approver refused its call.';

CREATE FUNCTION taskledger._is_result(value json) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN (SELECT CASE WHEN (jsonb_typeof(given.content) = 'array'::text) THEN (NOT (EXISTS (SELECT FROM jsonb_array_elements(given.content) block(value) WHERE (jsonb_typeof((block.value -> 'type'::text)) IS DISTINCT FROM 'string'::text)))) ELSE false END AS "case" FROM (SELECT (taskledger.readable(taskledger._as_result(_is_result.value)) -> 'content'::text) AS "?column?") given(content));

COMMENT ON FUNCTION taskledger._is_result(value json) IS 'Internal: whether a value is a tool result.';

CREATE FUNCTION taskledger._is_retired(declared_in text[]) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return declared_in <> '{}' and not exists (
    select from taskledger.schedule_declarations d
    where d.id = any (declared_in) and d.alive_until > now());
end $$;

COMMENT ON FUNCTION taskledger._is_retired(declared_in text[]) IS 'Internal: whether a schedule came from code that no live process has.';

CREATE FUNCTION taskledger._ms(amount double precision) RETURNS interval
    LANGUAGE sql IMMUTABLE
    RETURN (amount * '00:00:00.001'::interval);

COMMENT ON FUNCTION taskledger._ms(amount double precision) IS 'Internal: milliseconds as an interval.';

CREATE FUNCTION taskledger._is_silent(alive_until timestamp with time zone, lease_ms integer) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (alive_until < (now() + taskledger._ms(((lease_ms / 2))::double precision)));

COMMENT ON FUNCTION taskledger._is_silent(alive_until timestamp with time zone, lease_ms integer) IS 'Internal: whether a worker has given no sign of life for half a lease.';

CREATE FUNCTION taskledger._is_undone(t taskledger.tasks) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN (((t).has_undo AND ((t).finished_at IS NOT NULL) AND (((t).status <> 'completed'::text) OR (t).is_error)) IS TRUE);

COMMENT ON FUNCTION taskledger._is_undone(t taskledger.tasks) IS 'Internal: whether a task has ended in a way that starts its undo.';

CREATE FUNCTION taskledger._was_run_again(task_id uuid, waiter_id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    AS $$
declare
  -- A resume below has kept the failure, so only a retry from the start runs it again.
  is_kept boolean := false;
begin
  if exists (select from taskledger.tasks r where r.retry_of = task_id) then
    return true;
  end if;
  while waiter_id is not null loop
    if exists (select from taskledger.tasks r where r.retry_of = waiter_id) then
      if exists (
        select from taskledger.tasks r, taskledger.tasks c
        where r.retry_of = waiter_id and c.id = task_id and (r.origin_id is null or not is_kept and (
          select true from taskledger._kept_children(r.id) k
          where (k.name, k.index, k.id) = (c.parent_step, c.parent_index, c.id)) is null)
      ) then
        return true;
      end if;
      is_kept := true;
    end if;
    task_id := waiter_id;
    waiter_id := (
      select t.parent_id from taskledger.tasks t where t.id = task_id and t.parent_step is not null);
  end loop;
  return false;
end $$;

COMMENT ON FUNCTION taskledger._was_run_again(task_id uuid, waiter_id uuid) IS 'Internal: whether a task has been retried or resumed, by itself or with an ancestor that waited for it.';

CREATE FUNCTION taskledger._is_unresolved(t taskledger.tasks) RETURNS boolean
    LANGUAGE sql STABLE
    RETURN ((((t).status = 'failed'::text) OR (t).is_error) AND ((t).undo_of IS NULL) AND (NOT taskledger._is_refused(t)) AND (NOT taskledger._was_run_again((t).id, CASE WHEN ((t).parent_step IS NOT NULL) THEN (t).parent_id ELSE NULL::uuid END)));

COMMENT ON FUNCTION taskledger._is_unresolved(t taskledger.tasks) IS 'Internal: whether a task failed or returned an error result, and nobody has run it again.';

CREATE FUNCTION taskledger._join(id uuid, actor text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  -- The transaction may be the caller's own, and keeps its actor.
  earlier text := taskledger._actor();
begin
  perform taskledger._act_as(coalesce(actor, earlier));
  insert into taskledger.task_joins (task_id) values (_join.id);
  perform taskledger._act_as(earlier);
end $$;

COMMENT ON FUNCTION taskledger._join(id uuid, actor text) IS 'Internal: records that a start has returned this unfinished task, and made none.';

CREATE FUNCTION taskledger._join_call(key text, holder uuid, request text, owner text, tool text, waited_ms double precision, OUT joined uuid, OUT turn integer, OUT unsure boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
  arrived timestamptz := now() - taskledger._ms(waited_ms);
  doubted uuid[];
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || key, 0));
  delete from taskledger.plain_calls where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.key = key and (
      select t.finished_at is not null from taskledger.tasks t where t.id = c.task_id)
    for update skip locked);

  -- Repeats take turns among equal tasks, so that each of several calls gets its own back.
  select t.id into joined
  from (
    select * from taskledger._earlier_calls(key, holder) c
    where c.ended_at <= arrived
      or c.asked_at < now() - interval '3 s'
      -- The cancel may have reached another replica than the call did.
      or exists (
        select from taskledger.cancelled_requests r
        where r.request = c.request and r.cancelled_at >= c.opened_at)
    offset 0
  ) as c
  join taskledger.tasks t on t.id = c.task_id
  where t.finished_at is null and taskledger._can_be_shared(t)
    -- The task may have been edited since.
    and (t.owner, t.tool, taskledger._unique_key('arguments', t.arguments::text))
      = (owner, tool, c.sent_key)
  order by c.joined_at nulls first, c.task_id
  limit 1
  for key share of t;
  if found then
    -- This call takes the row over, so that a concurrent equal call does not join the same task.
    update taskledger.plain_calls c
    set holder = holder, request = request, opened_at = now(), asked_at = null, ended_at = null,
      joined_at = clock_timestamp()
    where c.task_id = joined;
    perform taskledger._join(joined, owner);
    turn := taskledger._turn_at(joined);
    unsure := false;
    return;
  end if;

  -- A client's cancel can arrive just after its repeat, so only a later sign of life counts.
  doubted := array(
    select c.task_id from taskledger._earlier_calls(key, holder) c
    where c.ended_at is null and c.opened_at <= arrived
      and (c.seen_at >= arrived + interval '100 ms') is not true
      and (c.asked_at < now() - interval '3 s') is not true);
  update taskledger.plain_calls set asked_at = now() where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.task_id = any (doubted) and c.asked_at is null
    for update skip locked);
  unsure := cardinality(doubted) > 0;
end $$;

COMMENT ON FUNCTION taskledger._join_call(key text, holder uuid, request text, owner text, tool text, waited_ms double precision, OUT joined uuid, OUT turn integer, OUT unsure boolean) IS 'Internal: joins the unfinished task of an equal plain call that has ended without its result.';

CREATE FUNCTION taskledger._join_or_insert(request json, parent taskledger.tasks DEFAULT NULL::taskledger.tasks) RETURNS taskledger.tasks
    LANGUAGE plpgsql
    AS $$
declare
  r record;
  path text;
  defaults json;
  sent_key text;
  unique_key text;
  original taskledger.tasks;
  task taskledger.tasks;
begin
  select * into r from json_to_record(request) as fields (
    owner text, tool text, arguments text, normalized text, "retryOf" uuid,
    "maxUnfinished" integer, actor text);
  r.owner := coalesce(r.owner, parent.owner);
  select * into original from taskledger.tasks t where t.id = r."retryOf";
  select t.unique_path, t.unique_defaults into path, defaults from taskledger.tools t
  where t.name = r.tool and taskledger._can_be_shared(original);
  sent_key := taskledger._unique_key(path, r.arguments);
  unique_key := coalesce(
    taskledger._unique_key(path, r.normalized),
    case when path is not null and original.sent_key is not distinct from sent_key
      then original.unique_key end,
    taskledger._key_with_defaults(path, r.arguments, defaults),
    sent_key);

  -- Above read committed, the snapshot may show a task that has since finished. Only the index can
  -- tell.
  if current_setting('transaction_isolation') = 'read committed' then
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;
  if task.id is null then
    select * into task from taskledger._insert_tasks(json_build_array(
      request::jsonb || jsonb_build_object('keys', array[sent_key, unique_key])), parent => parent);
    if found then
      -- Only now, so that the owner's other starts do not wait while the insert does.
      perform taskledger._check_unfinished(r.owner, r."maxUnfinished", 1);
      if taskledger._equal_undo(task) is not null then
        perform taskledger._wait_for_undos(task.id);
      end if;
      return task;
    end if;
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;

  if task.id is null then
    return null;
  elsif r."retryOf" is not null then
    raise exception 'Task % cannot run again while the equal task % is unfinished, since % is unique. Wait for that one, or cancel it.',
      r."retryOf", task.id, r.tool using errcode = 'TL409', constraint = 'tasks_unique';
  elsif task.id = parent.id then
    raise exception '% is unique, so this ctx.start would start nothing: the equal task is the one that calls it. Use a loop, or arguments that differ.',
      r.tool using errcode = 'TL400';
  end if;
  perform taskledger._join(task.id, r.actor);
  return task;
end $$;

COMMENT ON FUNCTION taskledger._join_or_insert(request json, parent taskledger.tasks) IS 'Internal: starts a task of a unique tool, or returns the equal one that is unfinished.';

CREATE FUNCTION taskledger._kept_children(resumed_id uuid) RETURNS TABLE(id uuid, name text, index integer)
    LANGUAGE sql STABLE
    AS $$
  select o.child_id, o.name, o.index from taskledger.child_outcomes o
  where o.task_id = resumed_id and o.index >= 0
    and (select t.parent_id is distinct from resumed_id from taskledger.tasks t where t.id = o.child_id)
    and (o.failure is null or (
      select true from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (resumed_id, 'children', o.name)))
$$;

COMMENT ON FUNCTION taskledger._kept_children(resumed_id uuid) IS 'Internal: the children of earlier tasks whose outcomes a resumed task has kept.';

CREATE FUNCTION taskledger._key_by(by text, owner text, limit_key text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (by IS NULL) THEN ''::text WHEN (by = 'owner'::text) THEN owner ELSE ((NULLIF(limit_key, ''::text))::jsonb ->> by) END;

COMMENT ON FUNCTION taskledger._key_by(by text, owner text, limit_key text) IS 'Internal: a task''s key under one limit, or null if its limit_key is out of date.';

CREATE FUNCTION taskledger._key_with_defaults(path text, arguments text, defaults json) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $$
begin
  return taskledger._unique_key(
    path, taskledger._with_defaults(arguments::jsonb, defaults::jsonb)::text);
exception when data_exception then
  -- jsonb rejects U+0000 and half an emoji. Such arguments are compared as they are written.
  return null;
end $$;

COMMENT ON FUNCTION taskledger._key_with_defaults(path text, arguments text, defaults json) IS 'Internal: the unique key of arguments once they have their schema''s defaults.';

CREATE FUNCTION taskledger._lane_start(marks jsonb, lane text, last_queued_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    RETURN CASE WHEN (((marks ->> lane))::timestamp with time zone <= last_queued_at) THEN ((marks ->> lane))::timestamp with time zone ELSE '-infinity'::timestamp with time zone END;

COMMENT ON FUNCTION taskledger._lane_start(marks jsonb, lane text, last_queued_at timestamp with time zone) IS 'Internal: the time from which a claim reads a lane.';

CREATE FUNCTION taskledger._lapse_counts(worker_id text) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  -- A worker that has just started is steady at once, and does not know if Postgres has just
  -- restarted.
  return pg_postmaster_start_time() < now() - interval '2 s'
    and exists (
      select from taskledger.workers w
      where w.steady_from <= now() and not taskledger._is_silent(w.alive_until, w.lease_ms))
    and not exists (select from taskledger.workers w where w.id = worker_id and w.steady_from > now());
end $$;

COMMENT ON FUNCTION taskledger._lapse_counts(worker_id text) IS 'Internal: whether this worker has had the chance to renew what has lapsed.';

CREATE FUNCTION taskledger._last_event_id() RETURNS TABLE(id bigint)
    LANGUAGE sql STABLE
    AS $$
  select greatest(0,
    (select e.id from taskledger.task_events e where e.id < 4503599627370496 order by e.id desc limit 1),
    (select s.issued from taskledger.seals s where s.issued < 4503599627370496 order by s.position desc limit 1))
$$;

COMMENT ON FUNCTION taskledger._last_event_id() IS 'Internal: the highest event id that the tables show to be used, whatever the sequence says.';

CREATE FUNCTION taskledger._latest_undo(id uuid) RETURNS json
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
  return (
    select json_build_object('taskId', u.id, 'state', state, 'message', case state
      when 'undoing' then format('Its steps are being undone, by the task %s.', u.id)
      when 'undone' then 'Its steps have been undone.'
      else format('Its undo, the task %s, has failed%s: %s', u.id,
        case when u.undo_closed then ' and was given up' end, u.status_message)
    end)
    from taskledger.tasks u cross join lateral (
      select case when u.finished_at is null then 'undoing'
        when u.status = 'completed' and not u.is_error then 'undone' else 'failed' end
    ) as undo (state)
    where u.undo_of = _latest_undo.id
      and not exists (select from taskledger.tasks r where r.retry_of = u.id)
    limit 1);
end $$;

COMMENT ON FUNCTION taskledger._latest_undo(id uuid) IS 'Internal: how far the undo of a task has got, or null if it has none.';

CREATE FUNCTION taskledger._leave_attempt(id uuid, worker text, token integer, names text[], contents text[]) RETURNS boolean
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
#variable_conflict use_variable
begin
  perform taskledger._act_as(worker);
  update taskledger.task_steps s set value = late.content::json
  from unnest(names, contents) as late (step, content)
  where (s.task_id, s.kind, s.name) = (id, 'began', late.step) and s.value is null;
  delete from taskledger.live_attempts a where (a.task_id, a.worker, a.token) = (id, worker, token);
  return exists (select from taskledger.tasks u where u.undo_of = id)
    and taskledger._start_in_turn(array(select u.id from taskledger.tasks u where u.undo_of = id)) > 0;
end $$;

COMMENT ON FUNCTION taskledger._leave_attempt(id uuid, worker text, token integer, names text[], contents text[]) IS 'Internal: records that the code of an attempt has stopped.';

CREATE FUNCTION taskledger._limit_key(limits jsonb, arguments json) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
  key jsonb;
  has_defaults boolean;
begin
  select jsonb_object_agg(by, case when length(value) > 64 then md5(value) else value end),
    bool_or(defaults is not null)
  into key, has_defaults
  from jsonb_to_recordset(limits) as l (by text, defaults jsonb),
    coalesce(
      case when defaults is null then taskledger.readable(arguments)
        else taskledger._with_defaults(taskledger.readable(arguments), defaults)
      end #>> (string_to_array(by, '.'))[2:], '') as value
  where by ^@ 'arguments.';
  if has_defaults then
    key := key || jsonb_build_object('defaults', taskledger._defaults_hash(limits));
  end if;
  return coalesce(key::text, '');
end $$;

COMMENT ON FUNCTION taskledger._limit_key(limits jsonb, arguments json) IS 'Internal: the arguments that a task''s limits go by.';

CREATE FUNCTION taskledger._limit_lock(id text) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN hashtextextended(('taskledger limit '::text || id), (0)::bigint);

COMMENT ON FUNCTION taskledger._limit_lock(id text) IS 'Internal: the key of a limit''s advisory lock.';

CREATE TABLE taskledger.tools (
    name text NOT NULL,
    max_attempts integer,
    backoff_ms bigint,
    deadline_ms bigint,
    ttl_ms bigint,
    poll_interval_ms integer,
    priority integer,
    concurrency integer,
    runs_on_worker boolean NOT NULL,
    required_scopes text[] DEFAULT '{}'::text[] NOT NULL,
    message_schema json,
    limits json,
    on_failure text,
    paused boolean DEFAULT false NOT NULL,
    paused_at timestamp with time zone,
    paused_seconds double precision,
    unique_path text,
    unique_defaults json,
    keys_given boolean,
    server text,
    server_tool text,
    description json,
    input_schema json,
    unlisted boolean
);

COMMENT ON TABLE taskledger.tools IS 'Each task tool''s policy, as the process that started last defined it. Null means the default.';

COMMENT ON COLUMN taskledger.tools.name IS 'The name of the tool.';

COMMENT ON COLUMN taskledger.tools.max_attempts IS 'How many attempts a task gets. The default is 3.';

COMMENT ON COLUMN taskledger.tools.backoff_ms IS 'The pause after a first failure, which then doubles. The default is a second.';

COMMENT ON COLUMN taskledger.tools.deadline_ms IS 'How long a task may stay unfinished. The default is 7 days.';

COMMENT ON COLUMN taskledger.tools.ttl_ms IS 'How long a finished task can be read. The default is a day.';

COMMENT ON COLUMN taskledger.tools.poll_interval_ms IS 'How often clients are asked to poll. The default is a second.';

COMMENT ON COLUMN taskledger.tools.priority IS 'The priority of a task that is given none. The default is 0.';

COMMENT ON COLUMN taskledger.tools.concurrency IS 'The most attempts that may run at once, across all workers.';

COMMENT ON COLUMN taskledger.tools.runs_on_worker IS 'False for a tool that runs its own work.';

COMMENT ON COLUMN taskledger.tools.required_scopes IS 'The scopes that a task needs to start it as a child.';

COMMENT ON COLUMN taskledger.tools.message_schema IS 'The JSON Schema that messages to its tasks must fit.';

COMMENT ON COLUMN taskledger.tools.limits IS 'Its limits of concurrency and rate, as its definition gives them.';

COMMENT ON COLUMN taskledger.tools.on_failure IS 'The tool that is started when one of its tasks fails.';

COMMENT ON COLUMN taskledger.tools.paused IS 'None of its tasks starts until taskledger.unpause().';

COMMENT ON COLUMN taskledger.tools.paused_at IS 'When its present pause began.';

COMMENT ON COLUMN taskledger.tools.paused_seconds IS 'How long its earlier pauses have lasted, in all.';

COMMENT ON COLUMN taskledger.tools.unique_path IS 'For a unique tool, what makes two starts equal: "arguments", or a path such as "arguments.orderId".';

COMMENT ON COLUMN taskledger.tools.unique_defaults IS 'The defaults of its input that the value at unique_path depends on.';

COMMENT ON COLUMN taskledger.tools.keys_given IS 'The tasks that were unfinished when unique_path last changed have been given their keys.';

COMMENT ON COLUMN taskledger.tools.server IS 'The other MCP server that it belongs to, if any.';

COMMENT ON COLUMN taskledger.tools.server_tool IS 'Its name on that server, without the prefix.';

COMMENT ON COLUMN taskledger.tools.description IS 'What an agent is told of it, as a JSON string.';

COMMENT ON COLUMN taskledger.tools.input_schema IS 'The JSON Schema of its arguments.';

COMMENT ON COLUMN taskledger.tools.unlisted IS 'Only handlers can call it, and only by its name.';

CREATE FUNCTION taskledger._limits_of(tool taskledger.tools) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
begin
  if tool.limits is null and tool.concurrency is null then
    return null;
  end if;
  return (
    select jsonb_agg(given || jsonb_build_object('id', coalesce(
      'group ' || (given ->> 'group'),
      concat_ws(' ', 'tool', tool.name, given ->> 'by', given ->> 'perMs', given ->> 'concurrency'))))
    from (
      select jsonb_array_elements(tool.limits::jsonb)
      union
      select jsonb_build_object('concurrency', tool.concurrency) where tool.concurrency is not null
    ) as limits (given));
end $$;

COMMENT ON FUNCTION taskledger._limits_of(tool taskledger.tools) IS 'Internal: a tool''s limits, each with an id, or null.';

CREATE FUNCTION taskledger._lock_held(id uuid, worker_id text, token integer) RETURNS TABLE(row_id tid)
    LANGUAGE sql STABLE
    AS $$
  select t.ctid from taskledger.tasks t
  where t.id = _lock_held.id and taskledger._holds(t.worker, t.lease_token, worker_id, token)
  for no key update skip locked
$$;

COMMENT ON FUNCTION taskledger._lock_held(id uuid, worker_id text, token integer) IS 'Internal: locks a held task, unless someone else has it locked.';

CREATE FUNCTION taskledger._lock_lease(id uuid, worker text, token integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  perform taskledger._act_as(worker);
  return exists (select from taskledger._lock_held(id, worker, token));
end $$;

COMMENT ON FUNCTION taskledger._lock_lease(id uuid, worker text, token integer) IS 'Internal: locks a task for its attempt, unless the lease is lost or the row is locked.';

CREATE FUNCTION taskledger._lock_limits(limits jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  id text;
begin
  for id in select l.id from jsonb_to_recordset(limits) as l (id text) order by l.id loop
    if not pg_try_advisory_xact_lock(taskledger._limit_lock(id)) then
      return false;
    end if;
  end loop;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._lock_limits(limits jsonb) IS 'Internal: takes the locks under which limits are counted, if they are free.';

CREATE FUNCTION taskledger._lock_output(id uuid, worker text, token integer) RETURNS taskledger.task_files
    LANGUAGE plpgsql
    AS $$
declare
  file taskledger.task_files;
begin
  select * into file from taskledger.task_files where task_id = id and name = 'output' for no key update;
  if not found then
    if not taskledger._lock_lease(id, worker, token) then
      return null;
    end if;
    insert into taskledger.task_files (task_id, name, mime_type)
    values (id, 'output', 'text/plain; charset=utf-8')
    on conflict do nothing
    returning * into file;
  end if;
  return (
    select file from taskledger.tasks t
    where t.id = _lock_output.id
      and taskledger._holds(t.worker, t.lease_token, _lock_output.worker, token));
end $$;

COMMENT ON FUNCTION taskledger._lock_output(id uuid, worker text, token integer) IS 'Internal: locks a task''s output for its attempt, and makes it if need be.';

CREATE FUNCTION taskledger._lock_owner(owner text) RETURNS void
    LANGUAGE sql
    RETURN pg_advisory_xact_lock(hashtextextended(('taskledger owner '::text || owner), (0)::bigint));

COMMENT ON FUNCTION taskledger._lock_owner(owner text) IS 'Internal: makes an owner''s starts under a limit take turns.';

CREATE FUNCTION taskledger._lock_task(id uuid) RETURNS taskledger.tasks
    LANGUAGE plpgsql
    AS $$
declare
  task taskledger.tasks;
begin
  -- Renewals and progress keep changing the row, so such a transaction could conflict without end.
  if current_setting('taskledger.own_task', true) = id::text
    and current_setting('transaction_isolation') in ('repeatable read', 'serializable')
  then
    raise exception 'A ctx.transaction above read committed cannot signal or change its own task. Use a signal by key, or a transaction of its own.'
      using errcode = 'TL400';
  end if;
  select * into task from taskledger.tasks t where t.id = _lock_task.id for no key update;
  if not found then
    raise exception 'Task % was not found', id using errcode = 'TL404';
  end if;
  return task;
end $$;

COMMENT ON FUNCTION taskledger._lock_task(id uuid) IS 'Internal: locks a task, or raises that there is none.';

CREATE FUNCTION taskledger._lock_undeclared(name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  declarations text[];
begin
  select s.declared_in into declarations from taskledger.schedules s
  where s.name = _lock_undeclared.name for update;
  if declarations <> '{}' and not taskledger._is_retired(declarations) then
    raise exception
      'The schedule % is declared in the code of a running process. Change it there, or pause it.',
      to_json(name) using errcode = 'TL409';
  end if;
end $$;

COMMENT ON FUNCTION taskledger._lock_undeclared(name text) IS 'Internal: refuses a change that the next start of a process would undo.';

CREATE FUNCTION taskledger._locks_own_task(id uuid, worker text, token integer, name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  return exists (
      select from pg_locks step join pg_locks other using (pid, database)
      where step.locktype = 'advisory' and step.granted
        and (step.classid::bigint << 32 | step.objid::bigint) = taskledger._step_lock(id, name)
        and other.relation = 'taskledger.tasks'::regclass and other.mode <> 'AccessShareLock')
    and not exists (select from taskledger._lock_held(id, worker, token))
    and taskledger._lost_leases(worker, array[id], array[token]) = '{}';
end $$;

COMMENT ON FUNCTION taskledger._locks_own_task(id uuid, worker text, token integer, name text) IS 'Internal: whether a step''s open transaction keeps its task''s lease from being renewed.';

CREATE FUNCTION taskledger._lost_leases(worker_id text, ids uuid[], tokens integer[]) RETURNS integer[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
  return array(
    select held.n from unnest(ids, tokens) with ordinality as held (id, token, n)
    where (
      select taskledger._holds(t.worker, t.lease_token, worker_id, held.token)
      from taskledger.tasks t where t.id = held.id
    ) is not true);
end $$;

COMMENT ON FUNCTION taskledger._lost_leases(worker_id text, ids uuid[], tokens integer[]) IS 'Internal: the leases that a worker no longer holds.';

CREATE FUNCTION taskledger._make_undos(ids uuid[], retry_of uuid DEFAULT NULL::uuid) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
declare
  made uuid[];
begin
  with undo as (
    insert into taskledger.tasks (
      undo_of, retry_of, origin_id, owner, scopes, tool, arguments, limit_key, priority, ttl_ms,
      poll_interval_ms, deadline_at, queued_at, waiting_for, status_message, created_by, depth,
      alert_for, traceparent, unique_key, started_by
    )
    select t.id, earlier.id, coalesce(earlier.origin_id, earlier.id), t.owner, t.scopes, t.tool,
      t.arguments, t.limit_key, t.priority, t.ttl_ms, t.poll_interval_ms, now() + interval '10 years',
      null, 'earlier', 'Undoing the task ' || t.id, case when earlier.id is null then 'undo' end,
      t.depth, t.alert_for, t.traceparent,
      -- No start joins it, and an equal one finds it by this key and waits.
      case when t.unique_key is not null and taskledger._equal_undo(t) is null
        then 'undo ' || t.unique_key end,
      case when earlier.id is null then taskledger._starters(t.id)
        else taskledger._with_actor(earlier.started_by) end
    from taskledger.tasks t
    left join taskledger.tasks earlier on earlier.id = _make_undos.retry_of
    where t.id = any (ids)
    returning id
  )
  select array_agg(id) into made from undo;
  -- An older snapshot could miss an attempt that still runs. The sweeper then starts them.
  if current_setting('transaction_isolation') = 'read committed' then
    perform taskledger._start_in_turn(made);
  end if;
  return made;
end $$;

COMMENT ON FUNCTION taskledger._make_undos(ids uuid[], retry_of uuid) IS 'Internal: makes a task that undoes each of these.';

CREATE FUNCTION taskledger._match_children(id uuid, name text, tool text, arguments text[]) RETURNS TABLE(index integer, earlier integer)
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    AS $$
#variable_conflict use_variable
begin
  return query
  with item as (
    select a.n::integer - 1 as place, taskledger._call_hash(tool, a.given::json, id) as hash
    from unnest(arguments) with ordinality as a (given, n)
  ),
  child as (
    -- An outcome from release 0.2.0 may have no hash, and is then matched by its index.
    select o.index as place, coalesce(o.call_hash, case
        when count(*) over () = cardinality(arguments) then same.hash end) as hash,
      o.failure is not null as failed
    from taskledger.child_outcomes o left join item same on same.place = o.index
    where (o.task_id, o.name) = (id, name)
    union all
    select c.parent_index, taskledger._call_hash(c.tool, c.arguments, id), false
    from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.finished_at is null
  )
  select i.place, c.place
  from (select *, row_number() over (partition by hash order by place) as nth from item) as i
  join (
    select *, row_number() over (partition by hash order by failed, place < 0, place) as nth from child
  ) as c using (hash, nth);
end $$;

COMMENT ON FUNCTION taskledger._match_children(id uuid, name text, tool text, arguments text[]) IS 'Internal: finds the child that an earlier run made for each item of a call or map.';

CREATE FUNCTION taskledger._policy(tool text) RETURNS TABLE(max_attempts integer, backoff_ms bigint, deadline_ms bigint, ttl_ms bigint, poll_interval_ms integer, priority integer)
    LANGUAGE sql STABLE
    AS $$
  select
    coalesce(t.max_attempts, 3),
    coalesce(t.backoff_ms, 1000),
    coalesce(t.deadline_ms, 7 * 86400000),
    coalesce(t.ttl_ms, 86400000),
    coalesce(t.poll_interval_ms, 1000),
    coalesce(t.priority, 0)
  from (select) as always left join taskledger.tools t on t.name = tool
$$;

COMMENT ON FUNCTION taskledger._policy(tool text) IS 'Internal: a tool''s policy, with the defaults.';

CREATE FUNCTION taskledger._max_attempts(t taskledger.tasks) RETURNS integer
    LANGUAGE sql STABLE
    RETURN CASE WHEN ((t).undo_of IS NOT NULL) THEN 30 ELSE (SELECT p.max_attempts FROM taskledger._policy((_max_attempts.t).tool) p(max_attempts, backoff_ms, deadline_ms, ttl_ms, poll_interval_ms, priority)) END;

COMMENT ON FUNCTION taskledger._max_attempts(t taskledger.tasks) IS 'Internal: how many attempts a task may use.';

CREATE FUNCTION taskledger._unique_key(path text, arguments text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE STRICT
    AS $$
declare
  value text := arguments;
begin
  -- jsonb rejects U+0000 and half an emoji, and readable() makes them all one character. Here each
  -- is spelled out after a backslash, and real backslashes are doubled so that none looks like that.
  if strpos(value, '\') > 0 then
    value := replace(replace(value, '\\', '\u005c'), '\u005C', '\u005c');
    value := replace(value, '\u005c', '\u005c\u005c');
    -- Whole emoji are set aside with a character that JSON cannot contain.
    value := regexp_replace(
      value, '\\u(d[89ab]..)\\u(d[c-f]..)', chr(1) || '\1' || chr(1) || '\2', 'gi');
    value := regexp_replace(replace(value, '\u0000', '\u005c0'), '\\u(d[89a-f])', '\\u005c\1', 'gi');
    value := replace(value, chr(1), '\u');
  end if;
  begin
    value := nullif(value::jsonb #> (string_to_array(replace(path, '\', '\\'), '.'))[2:], 'null');
  exception when numeric_value_out_of_range then
    -- One number such as 1e999999 must not stop a batch. Such arguments are compared as text.
    value := arguments;
  end;

  -- jsonb keeps the zeros of 1.50. Of the parts between quotes, every other one is not a string.
  if value ~ '\.\d*0\M' then
    select string_agg(case when n % 2 = 0 then part
      else regexp_replace(part, '(\.\d*[1-9])0+\M|\.0+\M', '\1', 'g') end, '"' order by n)
    into value
    from string_to_table(replace(replace(value, '\\', '\u005c'), '\"', '\u0022'), '"')
      with ordinality as parts (part, n);
    value := replace(replace(value, '\u0022', '\"'), '\u005c', '\\');
  end if;
  return encode(sha256(convert_to(to_json(path)::text || value, 'UTF8')), 'base64');
end $$;

COMMENT ON FUNCTION taskledger._unique_key(path text, arguments text) IS 'Internal: a hash of the arguments, or of the one at a path such as arguments.orderId.';

CREATE FUNCTION taskledger._message_hash(value json) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN COALESCE(taskledger._unique_key('message'::text, (value)::text), ''::text);

COMMENT ON FUNCTION taskledger._message_hash(value json) IS 'Internal: the same for equal messages, however they are written.';

CREATE FUNCTION taskledger._misfit(schema jsonb, value jsonb, path text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
  given text := jsonb_typeof(value);
  types jsonb := '[]'::jsonb || (schema -> 'type');
  allowed jsonb := case when schema ? 'const' then jsonb_build_array(schema -> 'const')
    else schema -> 'enum' end;
  causes text[];
begin
  if jsonb_typeof(schema) is distinct from 'object' then
    return null;
  elsif not (types ? given or (given = 'number' and types ? 'integer')) then
    return format('%s must be of type %s, not %s', path, schema ->> 'type', given);
  elsif allowed is not null and value not in (select jsonb_array_elements(allowed)) then
    return format('%s must be one of %s', path, allowed);
  end if;

  causes := array(
    select taskledger._misfit(choice, value, path)
    from jsonb_array_elements(coalesce(schema -> 'anyOf', schema -> 'oneOf')) as c (choice));
  if causes <> '{}' and array_position(causes, null) is null then
    return array_to_string(causes, ', or ');
  end if;

  if given = 'object' then
    causes := array(
      select format('%s.%s is required', path, field)
      from jsonb_array_elements_text(schema -> 'required') as r (field) where not value ? field
      union all
      select taskledger._misfit(p.field_schema, value -> p.field, path || '.' || p.field)
      from jsonb_each(schema -> 'properties') as p (field, field_schema) where value ? p.field);
    return nullif(array_to_string(causes, '; '), '');
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._misfit(schema jsonb, value jsonb, path text) IS 'Internal: why a value does not fit a JSON Schema, or null if no cause is found.';

CREATE FUNCTION taskledger._move_callbacks(from_id uuid, to_id uuid, dropped text[]) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  actor text := taskledger._actor();
  callback record;
  posted json;
begin
  for callback in select * from taskledger.callbacks c where c.task_id = from_id for update loop
    continue when dropped <> '{}' and coalesce('step ' || callback.inside, (
      select s.kind || ' ' || s.name from taskledger.task_steps s, taskledger.task_steps asked
      where (asked.task_id, asked.kind, asked.name) = (from_id, 'step', 'callback:' || callback.name)
        and s.task_id = from_id and s.kind in ('step', 'failure', 'children', 'question')
        and s.inside is null and s.name not like 'callback:%'
        and coalesce(s.call_seq, s.seq) > asked.seq
      order by coalesce(s.call_seq, s.seq), s.kind = 'failure', s.name limit 1
    )) in (
      -- A step that failed keeps its idempotency key, so the other system may have the old URL.
      select entry from unnest(dropped) as entry where entry not like 'failure %');

    update taskledger.callbacks c set task_id = to_id, late_value = null where c.hash = callback.hash;
    posted := coalesce(callback.late_value, (
      select s.value from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (from_id, 'signal', callback.name) and s.state = 'done'));
    if posted is not null then
      perform taskledger._call_back(callback.hash, posted);
      perform taskledger._act_as(actor);
    end if;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._move_callbacks(from_id uuid, to_id uuid, dropped text[]) IS 'Internal: points a task''s callback URLs at the task that resumes it.';

CREATE FUNCTION taskledger._move_outcomes(id uuid, name text, tool text, arguments text[]) RETURNS void
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_nestloop TO 'off'
    AS $$
#variable_conflict use_variable
declare
  indexes integer[];
  earlier integer[];
begin
  select array_agg(m.index), array_agg(m.earlier) into indexes, earlier
  from taskledger._match_children(id, name, tool, arguments) m;
  if exists (
    select from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.call_hash is null
      and o.index not in (select unnest(earlier))
  ) then
    raise exception 'The items of "%" have changed, and its earlier children were removed, so it is not known which of them have run. Resume from "%" to run them all.',
      name, name using errcode = 'TL400';
  end if;

  -- The window makes the delete finish before the insert begins, so no two indexes collide.
  with taken as (
    delete from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name) returning o.*
  )
  insert into taskledger.child_outcomes (
    task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
    had_journal
  )
  select id, t.child_id, coalesce(m.index, -row_number() over (order by t.child_id)), name, t.status,
    t.failure, t.result, t.call_hash, t.latest_id, t.origin_id, t.had_journal
  from taken t left join unnest(indexes, earlier) as m (index, earlier) on m.earlier = t.index;
end $$;

COMMENT ON FUNCTION taskledger._move_outcomes(id uuid, name text, tool text, arguments text[]) IS 'Internal: gives each outcome of a resumed call or map the index that its item has now.';

CREATE FUNCTION taskledger._new_starters(inherited text[], schedule text, retry_of uuid, alert_for uuid) RETURNS text[]
    LANGUAGE plpgsql
    AS $$
begin
  if schedule is not null then
    return taskledger._with_actor(
      (select s.started_by from taskledger.schedules s where s.name = schedule));
  elsif retry_of is not null then
    return taskledger._with_actor(inherited || taskledger._starters(retry_of));
  end if;
  return taskledger._starters(alert_for);
end $$;

COMMENT ON FUNCTION taskledger._new_starters(inherited text[], schedule text, retry_of uuid, alert_for uuid) IS 'Internal: started_by for a schedule''s run, a retry or an onFailure task.';

CREATE FUNCTION taskledger._next_lane(tool text, INOUT owner text, INOUT key text, skip_locked boolean, OUT priority integer, OUT queued_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql
    AS $$
begin
  if skip_locked then
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1
    for no key update skip locked;
  else
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
  end if;
end $$;

COMMENT ON FUNCTION taskledger._next_lane(tool text, INOUT owner text, INOUT key text, skip_locked boolean, OUT priority integer, OUT queued_at timestamp with time zone) IS 'Internal: the lane of a tool that follows the one given.';

CREATE FUNCTION taskledger._note_file_removal() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  insert into taskledger.file_removals (content_id) values (old.content_id);
  return null;
end $$;

COMMENT ON FUNCTION taskledger._note_file_removal() IS 'Internal: leaves a deleted file''s chunks to be removed in the background.';

CREATE FUNCTION taskledger._note_schedule_author() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  new.started_by := taskledger._with_actor(new.started_by);
  return new;
end $$;

COMMENT ON FUNCTION taskledger._note_schedule_author() IS 'Internal: notes the operator who makes or replaces a schedule.';

CREATE FUNCTION taskledger._note_withdrawal() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  -- When a question is deleted with its task, no task is found here.
  insert into taskledger.withdrawn_questions (task_id, name, first_name, root_id, approvers, at)
  select t.id, old.name, taskledger._first_name(old.name, old.request), old.root_id, old.approvers,
    now()
  from taskledger.tasks t where t.id = old.task_id
  on conflict (task_id, name) do update
  set root_id = excluded.root_id, approvers = excluded.approvers, at = excluded.at;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._note_withdrawal() IS 'Internal: notes a question that has left the journal without an answer.';

CREATE FUNCTION taskledger._open_callback(id uuid, worker text, token integer, hash text, name text, base_url text, inside text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  end if;
  insert into taskledger.callbacks (hash, task_id, seed, name, base_url, inside)
  values (hash, id, id, name, base_url, inside)
  on conflict do nothing;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._open_callback(id uuid, worker text, token integer, hash text, name text, base_url text, inside text) IS 'Internal: records a callback URL, before its handler gets it.';

CREATE FUNCTION taskledger._open_lanes(tool_names text[], turns jsonb, wanted integer, skip_locked boolean) RETURNS TABLE(tool text, owner text, key text, priority integer, queued_at timestamp with time zone, share integer, rooms jsonb, retry_ms double precision)
    LANGUAGE plpgsql
    AS $$
declare
  policy record;
  next record;
begin
  select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
  where t.queued_at is not null and not t.suspect and t.held_for is null
  order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

  while next.tool is not null loop
    tool := next.tool;
    owner := next.owner;
    key := next.limit_key;
    priority := next.priority;
    queued_at := next.queued_at;
    if tool = any (tool_names) then
      select p.paused, taskledger._limits_of(p) as limits into policy
      from taskledger.tools p where p.name = tool;
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and (t.tool, t.owner, t.limit_key) < (_open_lanes.tool, _open_lanes.owner, key)
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

      if policy.paused then
        null;
      elsif policy.limits is null and next.tool is distinct from tool then
        -- The tool's only lane.
        share := wanted;
        return next;
      else
        return query
        select tool, l.owner, l.key, l.priority, l.queued_at,
          case when l.room > 0 then
            -- An even part of what is wanted, with the remainder going to the first lanes.
            least(l.room, (wanted - l.turn) / count(*) filter (where l.room > 0) over () + 1)::integer
          end,
          l.rooms, l.retry_ms
        from taskledger._walk_lanes(
          tool, policy.limits, _open_lanes.owner, turns -> tool ->> 0, turns -> tool ->> 1, wanted,
          skip_locked) as l;
      end if;
    end if;

    if next.tool = tool then
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and t.tool < _open_lanes.tool
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
    end if;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._open_lanes(tool_names text[], turns jsonb, wanted integer, skip_locked boolean) IS 'Internal: the lanes that a claim may take from, and how much from each.';

CREATE FUNCTION taskledger._open_step(id uuid, worker text, token integer, name text) RETURNS json
    LANGUAGE plpgsql
    AS $$
declare
  key bigint := taskledger._step_lock(id, name);
begin
  -- Raised here, so that any later refusal to write is known to come from the author's READ ONLY.
  if pg_is_in_recovery() or current_setting('default_transaction_read_only')::boolean then
    raise exception 'The database is read-only' using errcode = 'read_only_sql_transaction';
  end if;
  if not pg_try_advisory_xact_lock(key) then
    if taskledger._lost_leases(worker, array[id], array[token]) <> '{}' then
      return null;
    end if;
    perform pg_terminate_backend(l.pid) from pg_locks l join pg_stat_activity a using (pid)
    where l.locktype = 'advisory' and l.granted and (l.classid::bigint << 32 | l.objid::bigint) = key
      and a.usename = session_user and a.datname = current_database();
    perform pg_advisory_xact_lock(key);
  end if;
  perform set_config('taskledger.own_task', id::text, true);
  return json_build_object('lock', key::text, 'user', quote_literal(session_user), 'settings', json_build_object(
    'application_name', current_setting('application_name'),
    'client_encoding', current_setting('client_encoding'),
    'DateStyle', current_setting('DateStyle'),
    'search_path', current_setting('search_path'),
    'standard_conforming_strings', current_setting('standard_conforming_strings')));
end $$;

COMMENT ON FUNCTION taskledger._open_step(id uuid, worker text, token integer, name text) IS 'Internal: ends a transaction that an earlier attempt left open for the same step.';

CREATE FUNCTION taskledger._open_waits(id uuid, waits json) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  root uuid := (select t.root_id from taskledger.tasks t where t.id = _open_waits.id);
  opened record;
begin
  for opened in
    insert into taskledger.task_steps as s
      (task_id, kind, name, state, message, request, wake_at, approvers, root_id, call_seq, key, keyed_at)
    select id, w.kind, w.name, 'waiting', w.message, w.request::json, now() + taskledger._ms(w.ms),
      w.approvers, case w.kind when 'question' then root end, w."callSeq",
      w.key, case when w.key is not null then now() end
    from json_to_recordset(waits) as w (
      kind text, name text, message text, request text, ms float8, approvers text, "callSeq" integer,
      key text)
    -- An answer that the owner gave up front does not count as an approval, so ask again.
    on conflict (task_id, kind, name) do update
    set state = 'waiting', value = null, settled_at = null, settled_by = null,
      message = excluded.message, request = excluded.request, wake_at = excluded.wake_at,
      approvers = excluded.approvers, call_seq = excluded.call_seq
    where excluded.approvers is not null and s.approvers is null
    returning s.name, s.key
  loop
    continue when opened.key is null;
    -- The signal may commit before this wait does, and then its own check finds no wait.
    if not taskledger._take_key(id, opened.name) then
      insert into taskledger.key_checks (key, awaited) values (opened.key, true);
    end if;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._open_waits(id uuid, waits json) IS 'Internal: records the waits that a handler has begun.';

CREATE FUNCTION taskledger._park_on(id uuid, kinds text[], names text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  pending record;
  shown record;
begin
  -- A question that the handler has stopped asking would keep the task input_required for good.
  delete from taskledger.task_steps s
  where s.task_id = id and s.kind = 'question' and s.state = 'waiting' and s.name <> all (names);

  select
    min(w.wake_at) as wake_at,
    -- Children have deadlines of their own, so they too are a wait that ends.
    bool_or(w.kind = 'children' or (w.kind <> 'failure' and w.wake_at is not null)) as stops_clock,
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
    clock_stopped_at = case when t.deadline_credit is not null and pending.stops_clock then now() end,
    wake_at = pending.wake_at,
    waiting_for = pending.waiting_for
  where t.id = _park_on.id;
end $$;

COMMENT ON FUNCTION taskledger._park_on(id uuid, kinds text[], names text[]) IS 'Internal: frees a task from its worker until one of its waits ends.';

CREATE FUNCTION taskledger._pattern_of(cause text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE cause WHEN 'No message'::text THEN '%'::text ELSE (('%'::text || regexp_replace(regexp_replace(cause, '[\\%_]'::text, '\\\&'::text, 'g'::text), '[… ]+'::text, '%'::text, 'g'::text)) || '%'::text) END;

COMMENT ON FUNCTION taskledger._pattern_of(cause text) IS 'Internal: a LIKE pattern that fits every message with this cause, and is much quicker to test.';

CREATE FUNCTION taskledger._phase(t taskledger.tasks) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN taskledger._is_in_phase(t, 'finished'::text) THEN 'finished'::text WHEN taskledger._is_in_phase(t, 'expired'::text) THEN 'expired'::text WHEN taskledger._is_in_phase(t, 'running'::text) THEN 'running'::text WHEN taskledger._is_in_phase(t, 'queued'::text) THEN 'queued'::text WHEN taskledger._is_in_phase(t, 'scheduled'::text) THEN 'scheduled'::text WHEN taskledger._is_in_phase(t, 'backing off'::text) THEN 'backing off'::text WHEN taskledger._is_in_phase(t, 'sleeping'::text) THEN 'sleeping'::text WHEN taskledger._is_in_phase(t, 'waiting for an answer'::text) THEN 'waiting for an answer'::text WHEN taskledger._is_in_phase(t, 'waiting for a signal'::text) THEN 'waiting for a signal'::text WHEN taskledger._is_in_phase(t, 'waiting for a message'::text) THEN 'waiting for a message'::text WHEN taskledger._is_in_phase(t, 'waiting for children'::text) THEN 'waiting for children'::text WHEN taskledger._is_in_phase(t, 'waiting for its turn'::text) THEN 'waiting for its turn'::text WHEN taskledger._is_in_phase(t, 'waiting for earlier work'::text) THEN 'waiting for earlier work'::text WHEN taskledger._is_in_phase(t, 'diverged'::text) THEN 'diverged'::text WHEN taskledger._is_in_phase(t, 'waiting for an outside worker'::text) THEN 'waiting for an outside worker'::text ELSE NULL::text END;

COMMENT ON FUNCTION taskledger._phase(t taskledger.tasks) IS 'Internal: what a task is doing, in words.';

CREATE FUNCTION taskledger._phrases_of(ids uuid[]) RETURNS text[]
    LANGUAGE sql STABLE
    SET jit TO 'off'
    AS $$
  with said (text) as (
    select failure from taskledger.child_outcomes where child_id = any (ids)
    union
    select status_message from taskledger.tasks where id = any (ids) and (status = 'failed' or is_error)
    union
    select message from taskledger.task_steps where task_id = any (ids) and kind = 'question'
    union
    select case event
      when 'asked' then taskledger.readable(detail) ->> 'message'
      when 'diverged' then format('Its child task %s has diverged', task_id)
      else message end
    from taskledger.task_events where task_id = any (ids) and event in ('asked', 'diverged', 'failed')
  )
  select array(
    select distinct phrase
    from said, left(rtrim(text, '…'), 100) as start,
      -- As it is, and as it stands inside a JSON string.
      unnest(array[start, substr(left(to_json(start)::text, -1), 2)]) as phrase
    -- These are taskledger's own words, and the same for every task.
    where text not in ('', '…', 'It was erased', 'It gave no reason', 'The task was cancelled',
      'Its parent no longer waits for it'))
$$;

COMMENT ON FUNCTION taskledger._phrases_of(ids uuid[]) IS 'Internal: the errors and questions of these tasks, by which copies in other tasks are found.';

CREATE FUNCTION taskledger._pick_from_diverged(ids uuid[], wanted integer, OUT picked tid[], OUT ready timestamp with time zone[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  task record;
  taken uuid[];
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits, d.held_ids
    from taskledger.divergences d
    join taskledger.tasks t on t.id = d.task_id
    left join taskledger.tools p on p.name = t.tool
    where d.task_id = any (ids) and p.paused is not true
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    continue when (select count(*) from taskledger.tasks t where t.id = any (task.held_ids)) > (
      select count(*) from (
        select from taskledger.tasks t where t.id = any (task.held_ids) for no key update skip locked
      ) as locked);
    continue when not exists (select from taskledger.divergences d where d.task_id = task.id);

    perform taskledger._end_divergence(task.id);
    taken := taken || task.id;
    -- A limit is checked for one task at a time.
    exit when cardinality(taken) = wanted or task.limits is not null;
  end loop;
  select array_agg(t.ctid), array_agg(t.queued_at) into picked, ready
  from taskledger.tasks t where t.id = any (taken);
end $$;

COMMENT ON FUNCTION taskledger._pick_from_diverged(ids uuid[], wanted integer, OUT picked tid[], OUT ready timestamp with time zone[]) IS 'Internal: locks diverged tasks for a worker that has found its code to fit them.';

CREATE FUNCTION taskledger._pick_from_lanes(lanes jsonb, OUT picked tid[], OUT ready timestamp with time zone[], OUT marks jsonb, OUT blocked boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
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
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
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

COMMENT ON FUNCTION taskledger._pick_from_lanes(lanes jsonb, OUT picked tid[], OUT ready timestamp with time zone[], OUT marks jsonb, OUT blocked boolean) IS 'Internal: locks each lane''s share of tasks.';

CREATE FUNCTION taskledger._pick_from_suspects(tool_names text[], OUT picked tid[], OUT ready timestamp with time zone[]) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  task record;
begin
  for task in
    select t.id, t.tool, t.owner, t.arguments, taskledger._limits_of(p) as limits
    from taskledger.tasks t left join taskledger.tools p on p.name = t.tool
    where t.queued_at is not null and t.suspect and t.tool = any (tool_names) and p.paused is not true
    order by t.queued_at
  loop
    continue when not taskledger._has_room(task.tool, task.limits, task.owner, task.arguments);
    select array[t.ctid], array[t.updated_at] into picked, ready from taskledger.tasks t
    where t.id = task.id and t.queued_at is not null
    for no key update skip locked;
    exit when found;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._pick_from_suspects(tool_names text[], OUT picked tid[], OUT ready timestamp with time zone[]) IS 'Internal: locks one task that may have killed its workers.';

CREATE FUNCTION taskledger._post_gap(subscription text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  insert into taskledger.webhook_posts (subscription_id)
  select subscription where not exists (
    select from taskledger.webhook_posts where subscription_id = subscription and event_id is null);
end $$;

COMMENT ON FUNCTION taskledger._post_gap(subscription text) IS 'Internal: queues the notice that a subscription has skipped events, unless one is waiting.';

CREATE FUNCTION taskledger._present_deadline(t taskledger.tasks) RETURNS timestamp with time zone
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  stopped_at timestamptz := coalesce(
    t.clock_stopped_at, case t.waiting_for when 'turn' then t.created_at end);
  tool taskledger.tools := (select p from taskledger.tools p where p.name = t.tool);
  deadline timestamptz;
begin
  if t.deadline_credit is null or t.finished_at is not null then
    return t.deadline_at;
  end if;
  deadline := t.deadline_at + make_interval(secs => t.deadline_credit
    + taskledger._time_paused(tool.paused_seconds, tool.paused_at)
    + coalesce(date_part('epoch', now() - stopped_at), 0));

  if stopped_at is not null or tool.paused then
    -- At least a day, or a deadline with little time left would be moved again every second.
    return greatest(deadline, now() + interval '24 hours');
  elsif t.waiting_for in ('retry_after', 'backoff')
    and t.wake_at > greatest(deadline, t.updated_at + interval '24 hours')
  then
    -- Only a long wait moves the deadline, since the deadline is what ends a loop of
    -- RetryAfterError.
    return deadline + make_interval(secs => date_part('epoch', t.wake_at - t.updated_at));
  end if;
  return deadline;
end $$;

COMMENT ON FUNCTION taskledger._present_deadline(t taskledger.tasks) IS 'Internal: when a task fails if it is still unfinished, as far as can be told now.';

CREATE FUNCTION taskledger._put_in_order(id uuid, kinds text[], names text[], next_seq integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  receiver record;
  received_at timestamptz := 'infinity';
begin
  if 'message' = any (kinds) then
    select w.name, m.id as message_id, greatest(m.sent_at, w.created_at) as at into receiver
    from taskledger._waits(id, kinds, names) w,
      (select * from taskledger.task_messages m
        where m.task_id = _put_in_order.id order by m.id limit 1) as m
    where w.kind = 'message' and w.state = 'waiting'
    order by w.n limit 1;
    received_at := coalesce(receiver.at, received_at);
  end if;

  update taskledger.task_steps s set seq = next_seq + settled.place - 1,
    optional = false, call_seq = least(s.call_seq, next_seq)
  from (
    select w.kind, w.name, row_number() over (order by least(w.settled_at, w.wake_at), w.n) as place
    from taskledger._waits(id, kinds, names) w
    where w.state in ('done', 'timed_out') and w.seq is null
      and least(w.settled_at, w.wake_at) <= received_at
  ) as settled
  where (s.task_id, s.kind, s.name) = (id, settled.kind, settled.name);

  if not found and received_at < 'infinity' then
    with taken as (
      delete from taskledger.task_messages m
      where (m.task_id, m.id) = (_put_in_order.id, receiver.message_id)
      returning m.value
    )
    update taskledger.task_steps s
    set state = 'done', value = taken.value, settled_at = now(), seq = next_seq,
      optional = false, call_seq = least(s.call_seq, next_seq)
    from taken
    where (s.task_id, s.kind, s.name) = (_put_in_order.id, 'message', receiver.name);
  end if;
end $$;

COMMENT ON FUNCTION taskledger._put_in_order(id uuid, kinds text[], names text[], next_seq integer) IS 'Internal: gives settled waits their places, by when they settled.';

CREATE FUNCTION taskledger._put_subscription(id text, owner text, event text, arguments json, origin text, encrypted text) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  max_subscriptions constant integer := 100;
begin
  -- Not `_lock_owner`, which an owner at the limit of unfinished tasks can keep busy.
  perform pg_advisory_xact_lock(hashtextextended('taskledger subscriptions ' || owner, 0));
  if max_subscriptions <= (
    select count(*) from taskledger.subscriptions s
    where s.owner = _put_subscription.owner and s.id <> _put_subscription.id and s.expires_at > now()
  ) then
    raise exception 'You have reached the limit of % webhook subscriptions. Unsubscribe from one.',
      max_subscriptions using errcode = 'TL429';
  end if;

  insert into taskledger.subscriptions as s (id, owner, event, arguments, origin, encrypted, expires_at)
  values (id, owner, event, arguments, origin, encrypted, now() + interval '1 minute')
  on conflict on constraint subscriptions_pkey do update
  set encrypted = excluded.encrypted, expires_at = greatest(s.expires_at, excluded.expires_at);
end $$;

COMMENT ON FUNCTION taskledger._put_subscription(id text, owner text, event text, arguments json, origin text, encrypted text) IS 'Internal: stores a webhook subscription or its new secret, unless its owner has too many.';

CREATE FUNCTION taskledger._question_forms(id uuid, with_approvals boolean) RETURNS json
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select coalesce(json_agg(concat(
      left(q.request::text, -1), ',"name":', to_json(q.shown_name),
      ',"approvers":' || to_json(q.approvers), '}')::json), '[]')
    from (
      select * from taskledger._questions(id) q where with_approvals or q.approvers is null
      order by q.created_at limit 1000
    ) as q);
end $$;

COMMENT ON FUNCTION taskledger._question_forms(id uuid, with_approvals boolean) IS 'Internal: a task''s open questions as JSON, with or without those for approvers.';

CREATE FUNCTION taskledger._questions(id uuid) RETURNS TABLE(task_id uuid, name text, shown_name text, message text, request json, approvers text, created_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
  select s.task_id, s.name, s.name, s.message, s.request, s.approvers, s.created_at
  from taskledger.task_steps s
  where s.task_id = _questions.id and s.kind = 'question' and s.state = 'waiting'
  union all
  select s.task_id, s.name, s.task_id || '/' || s.name, s.message, s.request, s.approvers,
    s.created_at
  from taskledger.task_steps s
  where s.root_id = _questions.id and s.state = 'waiting'
    and (select t.finished_at is null from taskledger.tasks t where t.id = s.task_id)
$$;

COMMENT ON FUNCTION taskledger._questions(id uuid) IS 'Internal: the open questions of a task, and of the children that it waits for.';

CREATE FUNCTION taskledger._queue_posts(advances json) RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
declare
  gaps text[];
  moved integer;
begin
  with free as (
    select a.* from json_to_recordset(advances)
      as a (id text, was text, becomes text, events bigint[], gap boolean)
    join taskledger.subscriptions s on s.id = a.id and s.cursor = a.was
    for no key update of s skip locked
  ), advanced as (
    update taskledger.subscriptions s set cursor = free.becomes from free where s.id = free.id
  ), queued as (
    insert into taskledger.webhook_posts (subscription_id, event_id) select id, unnest(events) from free
  )
  select count(*), array_agg(id) filter (where gap) into moved, gaps from free;
  perform taskledger._post_gap(id) from unnest(gaps) as id;
  return moved;
end $$;

COMMENT ON FUNCTION taskledger._queue_posts(advances json) IS 'Internal: queues events for subscriptions, and moves their cursors past them. Returns how many moved.';

CREATE FUNCTION taskledger._quotes(body text, phrases text[]) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    AS $$
  select exists (select from unnest(phrases) as phrase where strpos(body, phrase) > 0)
$$;

COMMENT ON FUNCTION taskledger._quotes(body text, phrases text[]) IS 'Internal: whether a text contains any of these phrases.';

CREATE FUNCTION taskledger._raise_refusal(refusal text, code text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if refusal is not null then
    raise exception '%', refusal using errcode = code;
  end if;
end $$;

COMMENT ON FUNCTION taskledger._raise_refusal(refusal text, code text) IS 'Internal: raises a refusal, unless it is null.';

CREATE FUNCTION taskledger._read(ids uuid[], owners text[]) RETURNS SETOF taskledger.tasks
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return query
  select t.*
  from unnest(ids, owners) as wanted (id, owner)
  cross join lateral (select * from taskledger.tasks where id = wanted.id offset 0) as t
  where t.owner = wanted.owner and (t.expires_at is null or t.expires_at > now());
end $$;

COMMENT ON FUNCTION taskledger._read(ids uuid[], owners text[]) IS 'Internal: tasks as their owners may see them.';

CREATE FUNCTION taskledger._read_bytes(content uuid, at bigint, bytes integer) RETURNS bytea
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  first bigint := (
    select max(start) from taskledger.file_chunks where content_id = content and start <= at);
begin
  return (
    select coalesce(string_agg(
      substr(data, greatest(at - start, 0)::integer + 1, (at + bytes - greatest(at, start))::integer),
      '' order by start), '')
    from taskledger.file_chunks
    where content_id = content and start >= first and start < at + bytes);
end $$;

COMMENT ON FUNCTION taskledger._read_bytes(content uuid, at bigint, bytes integer) IS 'Internal: a range of a file''s bytes.';

CREATE FUNCTION taskledger._read_history(firsts bigint[], lasts bigint[], top bigint, top_at bigint, page_size integer) RETURNS json
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  pruned_through bigint := coalesce((select l.pruned_through from taskledger.ledger l), 0);
  ids bigint[];
begin
  if not coalesce(
    (select taskledger._epoch_ms(e.at) = top_at from taskledger.task_events e where e.id = top),
    top <= pruned_through)
  then
    return json_build_object('rewoundTo', coalesce((
      select json_build_object('top', e.id, 'at', taskledger._epoch_ms(e.at))
      from (
        select id, at from taskledger.task_events where id <= top order by id desc limit 1000000
      ) as e
      where taskledger._epoch_ms(e.at) <= top_at limit 1), '{"top": 0, "at": 0}'));
  end if;

  ids := array(
    select e.id from unnest(firsts, lasts) with ordinality as wanted (first, last, n)
    cross join lateral (
      select id from taskledger.task_events where id between wanted.first and wanted.last
      order by id limit page_size
    ) as e
    order by wanted.n, e.id limit page_size);
  return json_build_object(
    'prunedThrough', pruned_through,
    'isFull', cardinality(ids) = page_size,
    'events', taskledger._events(ids),
    'seen', (
      select coalesce(json_agg(array[lower(run), upper(run) - 1] order by run), '[]')
      from unnest((select range_agg(int8range(id, id + 1)) from unnest(ids) as id)) as run),
    'newest', (
      select json_build_object('top', e.id, 'at', taskledger._epoch_ms(e.at))
      from taskledger.task_events e where e.id = ids[cardinality(ids)]));
end $$;

COMMENT ON FUNCTION taskledger._read_history(firsts bigint[], lasts bigint[], top bigint, top_at bigint, page_size integer) IS 'Internal: the first rows of the history in these ranges of ids, as a subscriber or a hook needs them.';

CREATE FUNCTION taskledger._ready_since(queued_at timestamp with time zone, updated_at timestamp with time zone) RETURNS timestamp with time zone
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (queued_at IS NOT NULL) THEN GREATEST(queued_at, updated_at) ELSE NULL::timestamp with time zone END;

COMMENT ON FUNCTION taskledger._ready_since(queued_at timestamp with time zone, updated_at timestamp with time zone) IS 'Internal: since when a queued task has waited.';

CREATE FUNCTION taskledger._recent_since() RETURNS timestamp with time zone
    LANGUAGE sql STABLE
    AS $$
  select date_bin('1 minute', now(), 'epoch') - interval '1 hour'
$$;

COMMENT ON FUNCTION taskledger._recent_since() IS 'Internal: when "the last hour" began.';

CREATE FUNCTION taskledger._record_changes() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_nestloop TO 'off'
    SET jit TO 'off'
    AS $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message)
  select id, event, status, attempt, tool, owner, actor,
    case
      when event in ('retrying', 'lease_lapsed') then last_error
      when event not in ('started', 'resumed', 'woken', 'proceeded', 'released', 'expired')
        then status_message
    end
  from (
    select n.id, n.status, n.attempt, n.tool, n.owner, n.status_message, n.last_error,
      case
        when n.finished_at is not null and o.finished_at is null then n.status
        when n.waiting_for = 'diverged' and o.waiting_for is distinct from 'diverged' then 'diverged'
        when n.worker is not null and o.worker is null then
          case when n.attempt = o.attempt then 'resumed' else 'started' end
        when n.worker is null and o.worker is not null then
          case
            when n.lapses > o.lapses then 'lease_lapsed'
            when n.failures > o.failures then 'retrying'
            when n.waiting_for is not null then 'waiting'
            else 'released'
          end
        when n.queued_at is not null and o.queued_at is null then
          case o.waiting_for when 'diverged' then 'proceeded' else 'woken' end
        when n.waiting_for = 'earlier' and o.waiting_for is null then 'waiting'
        when n.status <> o.status then 'status_changed'
        when n.expired and not o.expired then 'expired'
        -- Lease renewals and progress ticks are not events.
        when (n.status_message is distinct from o.status_message
            and (n.progress_at is not distinct from o.progress_at or o.finished_at is not null))
          or (n.attempt, n.failures, n.lapses, n.suspect, n.expired, n.queued_at, n.wake_at,
              n.expires_at, n.worker, n.lease_token, n.waiting_for, n.last_error)
            is distinct from
             (o.attempt, o.failures, o.lapses, o.suspect, o.expired, o.queued_at, o.wake_at,
              o.expires_at, o.worker, o.lease_token, o.waiting_for, o.last_error)
          then 'updated'
      end as event
    from new_rows n join old_rows o using (id)
    offset 0 -- keeps the planner from working the CASE out again for each use
  ) as change
  where event is not null;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_changes() IS 'Internal: writes the events of changes in state.';

CREATE FUNCTION taskledger._record_creation() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message, source_ids)
  select id, 'created', status, attempt, tool, owner,
    coalesce(created_by, taskledger._actor()),
    nullif(concat_ws(', ',
      'Child of ' || parent_id,
      'Undo of ' || undo_of,
      'For an event of ' || hook_for,
      case when origin_id is null then 'Retry of ' else 'Resume of ' end || retry_of,
      case when parent_id is null then 'For the failure of ' || alert_for end), ''),
    nullif(array_remove(
      array[parent_id, undo_of, retry_of, hook_for, case when parent_id is null then alert_for end],
      null), '{}')
  from new_rows;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_creation() IS 'Internal: writes the events of new tasks.';

CREATE FUNCTION taskledger._record_edit() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  changes jsonb := '{}';
begin
  -- Arguments stay out of the history, which outlives them; to_jsonb may also reject a payload.
  if new.arguments::text <> old.arguments::text then
    changes := '{"arguments": "changed"}';
  end if;
  select null, null, null, null, null
  into old.arguments, old.result, old.error, old.sent_key, old.unique_key;
  select null, null, null, null, null
  into new.arguments, new.result, new.error, new.sent_key, new.unique_key;
  select changes || coalesce(
    jsonb_object_agg(key, jsonb_build_object('from', was.value, 'to', became.value)), '{}')
  into changes
  from jsonb_each(to_jsonb(old)) as was join jsonb_each(to_jsonb(new)) as became using (key)
  where was.value <> became.value and key <> 'held_for';

  if changes <> '{}' then
    insert into taskledger.task_events
      (task_id, event, status, attempt, tool, owner, actor, message, detail)
    values (new.id, 'edited', new.status, new.attempt, new.tool, new.owner, taskledger._actor(),
      (select string_agg(key, ', ') from jsonb_object_keys(changes) as key), changes::json);
  end if;
  if changes ?| '{arguments, owner, scopes}' then
    perform taskledger._count_edit(array[new.id]);
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_edit() IS 'Internal: writes the event of a change made by hand.';

CREATE FUNCTION taskledger._record_join() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'joined', status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks where id = new.task_id;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_join() IS 'Internal: writes the event of a start that joins a task.';

CREATE FUNCTION taskledger._record_lapse(id uuid, shared boolean, last_suspect integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  max_attempts integer := taskledger._max_attempts(task);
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

COMMENT ON FUNCTION taskledger._record_lapse(id uuid, shared boolean, last_suspect integer) IS 'Internal: queues a task whose lease has lapsed, or fails it.';

CREATE FUNCTION taskledger._record_message() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, case tg_op when 'INSERT' then 'message_sent' else 'message_unreceived' end,
    status, attempt, tool, owner, taskledger._actor()
  from taskledger.tasks
  -- A message that is older than its task was copied by a resume, and was not sent again.
  where id = new.task_id and (created_at <= new.sent_at or tg_op = 'UPDATE');
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_message() IS 'Internal: writes the event of a message that is sent, or is never received.';

CREATE FUNCTION taskledger._record_new_steps() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET jit TO 'off'
    AS $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select s.task_id, e.event, t.status, t.attempt, t.tool, t.owner, actor, s.name,
    taskledger._step_detail(e.event, s.request, s.value, s.message, s.approvers)
  from new_rows s
  cross join lateral (
    select status, attempt, tool, owner, created_at, origin_id from taskledger.tasks
    where id = s.task_id offset 0
  ) as t
  cross join lateral (
    select case when s.kind in ('late', 'repeat', 'final', 'tail') then null
      when t.origin_id is not null and s.created_at < t.created_at then 'step_kept'
      else taskledger._step_event(s.kind, s.state) end
  ) as e (event)
  where e.event is not null;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_new_steps() IS 'Internal: writes the events of new steps, signals and questions.';

CREATE FUNCTION taskledger._record_outcomes(children uuid[], unstarted boolean[]) RETURNS uuid[]
    LANGUAGE plpgsql
    AS $$
declare
  parents uuid[];
begin
  with child as materialized (
    select t.*, ended.unstarted
    from unnest(children, unstarted) as ended (id, unstarted)
    cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.parent_index, t.status, t.result,
        t.origin_id, t.has_children,
        taskledger._call_hash(t.tool, t.arguments, t.parent_id) as call_hash,
        case when t.status <> 'completed' or t.is_error
          then coalesce(t.status_message, 'It gave no reason') end as failure
      from taskledger.tasks t where t.id = ended.id offset 0
    ) as t
  ),
  copied as (
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select parent_id, id, parent_index, parent_step, status, failure, result, call_hash,
      case when failure is not null then id end,
      case when failure is not null then coalesce(origin_id, id) end,
      case when failure is not null then has_children or exists (
        select from taskledger.task_steps s
        where s.task_id = child.id and s.kind not in ('defaults', 'patch') and s.state <> 'again'
          and not (s.blamed and s.next_calls is null)) end
    from child
    -- The parent may have been removed.
    where parent_id = any (array(
      select p.id from taskledger.tasks p
      where p.id = any (array(select distinct parent_id from child))))
    on conflict do nothing
  ),
  noted as (
    insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
    select parent_id, parent_step, count(*), count(*) filter (where child.unstarted is not true),
      min(parent_index) filter (where failure is not null)
    from child group by parent_id, parent_step
    returning task_id
  )
  select array_agg(task_id) into parents from noted;
  return parents;
end $$;

COMMENT ON FUNCTION taskledger._record_outcomes(children uuid[], unstarted boolean[]) IS 'Internal: copies finished children''s outcomes to their parents.';

CREATE FUNCTION taskledger._record_pause() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  tool text := coalesce(new.name, old.name);
begin
  if coalesce(new.paused, false) <> coalesce(old.paused, false) then
    insert into taskledger.task_events (event, tool, actor, message, detail)
    values (case when new.paused then 'paused' else 'unpaused' end, tool, taskledger._actor(), tool,
      json_build_object('tool', tool));
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_pause() IS 'Internal: writes the event of a tool that is paused or unpaused.';

CREATE FUNCTION taskledger._record_posts(subscription text, done uuid[], failed uuid[], accepted boolean, error text, lost boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  waits constant interval[] := '{1s, 5s, 30s, 2m, 10m, 30m, 1h}';
begin
  update taskledger.subscriptions s
  set last_delivery_at = case when accepted then now() else s.last_delivery_at end,
    last_error = coalesce(error, case when not accepted then s.last_error end),
    failed_since = case
      when failed <> '{}' then coalesce(s.failed_since, now())
      when not accepted then s.failed_since end
  where s.id = subscription;
  if not found then
    return;
  end if;

  delete from taskledger.webhook_posts where id = any (done);
  delete from taskledger.webhook_posts
  where id = any (failed) and event_id is not null and failures >= cardinality(waits);
  if found or lost then
    perform taskledger._post_gap(subscription);
  end if;
  update taskledger.webhook_posts
  set failures = failures + 1, next_at = now() + waits[least(failures + 1, cardinality(waits))]
  where id = any (failed);
end $$;

COMMENT ON FUNCTION taskledger._record_posts(subscription text, done uuid[], failed uuid[], accepted boolean, error text, lost boolean) IS 'Internal: removes the posts that are done or given up, and sets the next try of those that failed.';

CREATE FUNCTION taskledger._record_removal() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'removed', status, attempt, tool, owner, taskledger._actor() from old_rows;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_removal() IS 'Internal: writes the events of removed tasks.';

CREATE FUNCTION taskledger._record_retention() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET "IntervalStyle" TO 'postgres'
    AS $$
begin
  if new.retention is distinct from old.retention then
    insert into taskledger.task_events (event, actor, message, detail)
    values ('retention_changed', taskledger._actor(),
      format('From %s to %s', coalesce(old.retention::text, 'unset'), coalesce(new.retention::text, 'unset')),
      json_build_object('from', old.retention, 'to', new.retention));
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_retention() IS 'Internal: writes the event of a change to the retention period.';

CREATE FUNCTION taskledger._record_rules() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
begin
  if tg_op <> 'INSERT' then
    raise exception 'A version of the rules cannot be changed or removed'
      using errcode = 'TL409', hint = 'Edit the file of servers, and send SIGHUP.';
  end if;
  insert into taskledger.task_events (event, actor, message, detail)
  values ('rules_changed', taskledger._actor(), format('Version %s, from %s', new.version, new.file),
    json_build_object('version', new.version, 'servers', new.servers));
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_rules() IS 'Internal: writes the event of a new version of the rules, and keeps the earlier ones as they are.';

CREATE FUNCTION taskledger._record_schedule() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  s taskledger.schedules := case tg_op when 'DELETE' then old else new end;
begin
  insert into taskledger.task_events (event, tool, owner, actor, message, detail)
  select e.event, s.tool, s.owner, taskledger._actor(), s.name,
    (jsonb_build_object('schedule', s.name) || e.detail)::json
  from (values
    ('unscheduled', tg_op = 'DELETE', '{}'),
    ('scheduled',
      tg_op <> 'DELETE' and (
        new.name, new.cron, new.time_zone, new.tool, new.arguments::text, new.owner, new.scopes,
        new.overlap
      ) is distinct from (
        old.name, old.cron, old.time_zone, old.tool, old.arguments::text, old.owner, old.scopes,
        old.overlap),
      jsonb_build_object(
        'cron', s.cron, 'timeZone', s.time_zone, 'scopes', s.scopes, 'overlap', s.overlap)),
    ('paused', new.paused and old.paused is not true, '{}'),
    ('unpaused', old.paused and not new.paused, '{}'),
    -- Only the first, or one stuck task would add an event every second.
    ('skipped', new.skipped_at is not null and old.skipped_at is null,
      jsonb_build_object('scheduledAt', s.skipped_at, 'unfinished', s.last_task_id))
  ) as e (event, happened, detail)
  where e.happened;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_schedule() IS 'Internal: writes the events of a schedule.';

CREATE FUNCTION taskledger._record_step() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  event text := case
    when tg_op = 'DELETE' then
      case old.state when 'waiting' then 'withdrawn' else 'step_removed' end
    when (new.task_id, new.kind, new.name) <> (old.task_id, old.kind, old.name) then 'step_edited'
    when new.kind = 'unheard' then
      case when new.state <> old.state then taskledger._step_event(new.kind, new.state) end
    when new.kind = 'failure' and (
      (new.seq, new.tries) is distinct from (old.seq, old.tries)
      or (new.state = 'waiting' and old.state <> 'waiting')) then 'step_failed'
    when new.kind <> 'failure' and old.state = 'waiting' and new.state <> 'waiting'
      then taskledger._step_event(new.kind, new.state)
    when new.kind = 'began' and old.value is null and new.value is not null then 'step_ended_late'
    when old.approvers is null and new.approvers is not null then 'asked'
    -- A worker also sets `seq` for the first time, the counts and the marks on a failure. Those are not edits.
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
    taskledger._step_detail(event, new.request, new.value, new.message, new.approvers)
  from taskledger.tasks
  where id = old.task_id and event is not null;
  if found and event in ('step_edited', 'step_removed') then
    perform taskledger._count_edit(array[old.task_id]);
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._record_step() IS 'Internal: writes the event of a step that settles, changes or is removed.';

CREATE FUNCTION taskledger._record_throw(id uuid, worker text, token integer, message text, detail text, error json, retryable boolean) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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
    and t.failures + 1 < taskledger._max_attempts(t);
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

COMMENT ON FUNCTION taskledger._record_throw(id uuid, worker text, token integer, message text, detail text, error json, retryable boolean) IS 'Internal: schedules a retry after a throw, or fails the task.';

CREATE FUNCTION taskledger._recover_leases(batch_size integer, spared text[]) RETURNS TABLE(id uuid, tool text, attempt integer, retrying boolean)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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
    continue when not taskledger._lapse_counts(holder.worker);
    continue when holder.last_lapse >= now() and holder.seen_at <= holder.first_lapse;
    for id, tool, attempt in
      select t.id, t.tool, t.attempt from taskledger.tasks t
      where t.worker is not null and (t.worker = holder.worker) is true and t.lease_until < now()
      -- Never leave just one task for the next batch: it would seem to have been alone on its
      -- worker.
      limit batch_size + (holder.held = batch_size + 1)::integer
      for no key update skip locked
    loop
      retrying := taskledger._record_lapse(id, holder.held > 1, holder.last_suspect);
      return next;
    end loop;
  end loop;
  delete from taskledger.workers w where w.id in (
    select gone.id from taskledger.workers gone
    -- Without its row, a worker that comes back from a long outage would seem to be new.
    where gone.alive_until < now() - interval '1 hour' and taskledger._lapse_counts(gone.id)
    for update skip locked);
end $$;

COMMENT ON FUNCTION taskledger._recover_leases(batch_size integer, spared text[]) IS 'Internal: takes tasks back from dead workers.';

CREATE FUNCTION taskledger._refund_rates(task_id uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  refund record;
begin
  for refund in
    select l.id as limit_id, taskledger._bucket(
        l.id, taskledger._key_by(l.by, t.owner, taskledger._limit_key(p.limits, t.arguments))) as id,
      taskledger._ms(sum(l."perMs" / l.rate)) as cost
    from taskledger.tasks t
    cross join lateral (
      select taskledger._limits_of(p) as limits from taskledger.tools p where p.name = t.tool offset 0
    ) as p
    cross join jsonb_to_recordset(p.limits) as l (id text, by text, rate float8, "perMs" float8)
    where t.id = task_id and l.rate is not null
    group by 1, 2 order by 1
  loop
    -- A claim that has seen no room may be about to set the next task aside.
    perform pg_advisory_xact_lock(taskledger._limit_lock(refund.limit_id));
    update taskledger.rate_buckets b set next_at = b.next_at - refund.cost where b.id = refund.id;
    perform taskledger._release_held(array[refund.id]);
    perform taskledger._hint('queued');
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._refund_rates(task_id uuid) IS 'Internal: takes back what a claim counted against its rates, for a run that sends nothing.';

CREATE FUNCTION taskledger._refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  raise exception '% on taskledger.% is refused: %', tg_op, tg_table_name, tg_argv[0]
    using errcode = 'TL409';
end $$;

COMMENT ON FUNCTION taskledger._refuse() IS 'Internal: refuses the statement that fired it.';

CREATE FUNCTION taskledger._rekey(tool text, limits jsonb, owner text, key text) RETURNS boolean
    LANGUAGE plpgsql
    AS $_$
begin
  if not exists (
    select from jsonb_to_recordset(limits) as l (by text)
    where taskledger._key_by(l.by, owner, key) is null
  ) and nullif(key, '')::jsonb ->> 'defaults' is not distinct from
    (case when limits @? '$[*].defaults' then taskledger._defaults_hash(limits) end)
  then
    return null;
  end if;
  update taskledger.tasks t set limit_key = taskledger._limit_key(limits, t.arguments)
  where t.id = any (array(
    select q.id from taskledger.tasks q
    where (q.tool, q.owner, q.limit_key) = (_rekey.tool, _rekey.owner, key)
      and q.queued_at is not null and not q.suspect and q.held_for is null
    order by q.priority desc, q.queued_at
    limit 2000
    for no key update skip locked));
  return found;
end $_$;

COMMENT ON FUNCTION taskledger._rekey(tool text, limits jsonb, owner text, key text) IS 'Internal: moves tasks that were queued before their limits or defaults to the right lanes.';

CREATE FUNCTION taskledger._release_held(buckets text[]) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  released boolean;
begin
  buckets := array(
    select b.id from taskledger.rate_buckets b where b.id = any (buckets) and b.release_at is not null
    for no key update skip locked);
  if cardinality(buckets) = 0 then
    return false;
  end if;

  update taskledger.tasks t set held_for = null
  where t.id = any (array(
    select h.id from taskledger.tasks h where h.held_for = any (buckets) and h.finished_at is null
    for no key update skip locked));
  released := found;
  update taskledger.rate_buckets b
  set release_at = (
    select now() from taskledger.tasks h where h.held_for = b.id and h.finished_at is null limit 1)
  where b.id = any (buckets);
  return released;
end $$;

COMMENT ON FUNCTION taskledger._release_held(buckets text[]) IS 'Internal: puts the tasks that these rates hold back into the queue''s index again.';

CREATE FUNCTION taskledger._release_on_change() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  -- Claims write these buckets in another order, so keep them out.
  perform pg_advisory_xact_lock(taskledger._limit_lock(l.id))
  from jsonb_to_recordset(taskledger._limits_of(old)) as l (id text, rate float8)
  where l.rate is not null order by l.id;
  update taskledger.rate_buckets b set release_at = now()
  where b.id = any (array(
    select t.held_for from taskledger.tasks t
    where t.held_for is not null and t.finished_at is null and t.tool = old.name));
  return null;
end $$;

COMMENT ON FUNCTION taskledger._release_on_change() IS 'Internal: has a tool''s held tasks looked at again when its limits change.';

CREATE FUNCTION taskledger._release_on_move() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  new.held_for := null;
  return new;
end $$;

COMMENT ON FUNCTION taskledger._release_on_move() IS 'Internal: puts a held task back into the queue''s index when an edit moves it to another lane.';

CREATE FUNCTION taskledger._release_on_reset() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.tasks t set held_for = null where t.held_for = old.id and t.finished_at is null;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._release_on_reset() IS 'Internal: puts held tasks back into the queue''s index when their bucket is deleted by hand.';

CREATE FUNCTION taskledger._remove_adapter_rows(batch_size integer) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._remove_adapter_rows(batch_size integer) IS 'Internal: removes the rows of drizzleTaskAdapter that are past their TTL.';

CREATE FUNCTION taskledger._remove_chunks(max_bytes bigint, max_rows integer) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  removal taskledger.file_removals;
  gone record;
begin
  for removal in
    select * from taskledger.file_removals order by id limit max_rows for update skip locked
  loop
    -- A resumed task may share it.
    if not exists (select from taskledger.task_files where content_id = removal.content_id) then
      with front as (
        select start, min(start) over () as first from (
          select start from taskledger.file_chunks
          where content_id = removal.content_id order by start limit max_rows
        ) as starts
      ),
      deleted as (
        delete from taskledger.file_chunks
        where content_id = removal.content_id
          and start <= (select max(start) from front where start < first + max_bytes)
        returning length(data) as bytes
      )
      select count(*) as chunks, coalesce(sum(bytes), 0) as bytes into gone from deleted;
      max_rows := max_rows - gone.chunks;
      max_bytes := max_bytes - gone.bytes;
      exit when max_rows <= 0 or max_bytes <= 0;
    end if;
    delete from taskledger.file_removals where id = removal.id;
  end loop;
  return removal.id is not null;
end $$;

COMMENT ON FUNCTION taskledger._remove_chunks(max_bytes bigint, max_rows integer) IS 'Internal: removes a batch of the chunks of deleted files.';

CREATE FUNCTION taskledger._remove_expired_keys(batch_size integer) RETURNS integer
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  removed integer;
begin
  delete from taskledger.signal_keys where key = any (array(
    select k.key from taskledger.signal_keys k
    -- A wait is still due only if no worker has run since the signal was sent.
    where k.expires_at <= now() and not exists (select from taskledger._due_waits(k.key) offset 0)
    order by k.expires_at limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return removed;
end $$;

COMMENT ON FUNCTION taskledger._remove_expired_keys(batch_size integer) IS 'Internal: removes a batch of signals whose seven days are over.';

CREATE FUNCTION taskledger._remove_lease_copy() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._holds(new.worker, new.lease_token, old.worker, old.lease_token) then
    delete from taskledger.lease_copies where task_id = old.id;
  end if;
  return null;
end $$;

COMMENT ON FUNCTION taskledger._remove_lease_copy() IS 'Internal: removes the copy of a lease that has ended, however it ended.';

CREATE FUNCTION taskledger._remove_retired_schedules() RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  perform taskledger._act_as('scheduler');
  delete from taskledger.schedule_declarations where alive_until < now() - interval '7 days';
  if found then
    delete from taskledger.schedules s
    where s.declared_in <> '{}' and not exists (
      select from taskledger.schedule_declarations d where d.id = any (s.declared_in));
  end if;
end $$;

COMMENT ON FUNCTION taskledger._remove_retired_schedules() IS 'Internal: removes the schedules that no process has declared for a week.';

CREATE FUNCTION taskledger._renew(worker_id text, ids uuid[], tokens integer[], lease_ms integer, waits boolean) RETURNS SETOF integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
begin
  if waits then
    begin
      set local lock_timeout = '2s';
      perform from taskledger.tasks t
      where t.id = ids[1] and taskledger._holds(t.worker, t.lease_token, worker_id, tokens[1])
      for no key update;
    exception when lock_not_available then null;
    end;
  end if;
  return query
  with held as materialized (
    select * from unnest(ids, tokens) with ordinality as a (id, token, n),
      taskledger._lock_held(a.id, worker_id, a.token)
  )
  update taskledger.tasks t
  -- A later renewal may have overtaken one that waited.
  set lease_until = greatest(t.lease_until, now() + taskledger._ms(lease_ms))
  from held where t.ctid = held.row_id
  returning held.n::integer;
end $$;

COMMENT ON FUNCTION taskledger._renew(worker_id text, ids uuid[], tokens integer[], lease_ms integer, waits boolean) IS 'Internal: renews a batch of leases.';

CREATE FUNCTION taskledger._report_progress(worker_id text, ids uuid[], tokens integer[], progresses double precision[], totals double precision[], messages text[]) RETURNS SETOF integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._report_progress(worker_id text, ids uuid[], tokens integer[], progresses double precision[], totals double precision[], messages text[]) IS 'Internal: stores a batch of progress reports.';

CREATE FUNCTION taskledger._report_steps(worker_id text, ids uuid[], tokens integer[], steps text[]) RETURNS SETOF integer
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._report_steps(worker_id text, ids uuid[], tokens integer[], steps text[]) IS 'Internal: stores which steps a batch of attempts are in.';

CREATE FUNCTION taskledger._restart_schedule() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  if (new.cron, new.time_zone) = (old.cron, old.time_zone) then
    new.next_at := case when new.problem is null then greatest(new.next_at, clock_timestamp()) end;
  else
    new.problem := null;
    new.next_at := greatest(nullif(new.next_at, old.next_at), clock_timestamp());
  end if;
  perform taskledger._hint('scheduled');
  return new;
end $$;

COMMENT ON FUNCTION taskledger._restart_schedule() IS 'Internal: keeps a schedule that is unpaused or changed from running a time that has passed.';

CREATE FUNCTION taskledger._restore_sequences() RETURNS trigger
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $_$
declare
  used bigint;
  serial record;
begin
  -- Under serializable, reading the last event would conflict with every transaction that writes
  -- one.
  if current_setting('transaction_isolation') = 'serializable'
    and (select is_called from taskledger.task_events_id_seq)
  then
    return null;
  end if;
  used := (select id from taskledger._last_event_id());
  if used <= (select last_value - (not is_called)::integer from taskledger.task_events_id_seq) then
    return null;
  end if;

  -- Two sessions at once could each set a sequence back behind what the other has drawn.
  perform pg_advisory_xact_lock(hashtextextended('taskledger sequences', 0));
  -- The sequence of task_events is set last, since other sessions go ahead as soon as it is right.
  for serial in
    select attrelid::regclass as relation, attname,
      pg_get_serial_sequence(attrelid::regclass::text, attname) as sequence
    from pg_attribute join pg_class c on c.oid = attrelid
    where relnamespace = 'taskledger'::regnamespace and attidentity <> '' and relname <> 'task_events'
  loop
    execute format(
      'select setval(%1$L, used) from %1$s, (select max(%2$I) as used from %3$s) as rows
      where used > last_value - (not is_called)::integer',
      serial.sequence, serial.attname, serial.relation);
  end loop;
  perform setval('taskledger.task_events_id_seq', used) from taskledger.task_events_id_seq
  where used > last_value - (not is_called)::integer;
  return null;
end $_$;

COMMENT ON FUNCTION taskledger._restore_sequences() IS 'Internal: moves sequences that were reset past the ids that are in use.';

CREATE FUNCTION taskledger._resume_call(id uuid, holder uuid, turn integer) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || c.key, 0))
  from taskledger.plain_calls c where c.task_id = _resume_call.id;
  if taskledger._turn_at(_resume_call.id) > turn then
    return false;
  end if;
  update taskledger.plain_calls c
  set holder = _resume_call.holder, asked_at = null, ended_at = null
  where c.task_id = _resume_call.id;
  return true;
end $$;

COMMENT ON FUNCTION taskledger._resume_call(id uuid, holder uuid, turn integer) IS 'Internal: opens a plain call again for its next round. False if an equal call has taken its task.';

CREATE FUNCTION taskledger._resume_refusal(id uuid) RETURNS text
    LANGUAGE plpgsql STABLE
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  refusal text;
begin
  select case when taskledger._is_undone(t) then
    'The task cannot be resumed, since its steps are undone. Retry it from the start.' end
  into refusal
  from taskledger.tasks t where t.id = _resume_refusal.id and (t.undo_of is not null or taskledger._is_undone(t));
  if found then
    return refusal;
  end if;

  select format(
    'The task cannot be resumed: its failure in "%s" was followed by "%s", which a resume would not take back. Resume it from a step, to run that step and all after it again, or retry it from the start.',
    s.name, array_to_string(s.next_calls, '", "'))
  into refusal
  from taskledger.task_steps s
  where s.task_id = id and s.blamed and s.next_calls is not null
  limit 1;
  if found then
    return refusal;
  end if;

  select format(
    'The task cannot be resumed, since the task %s that called it %s. To run it even so, resume it from a step, or retry it.',
    w.parent_id, reason)
  into refusal
  from taskledger._awaiting(id) w
  left join lateral (
    select * from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (w.parent_id, 'children', w.parent_step) offset 0
  ) as s on true
  cross join lateral (
    select t.status, t.is_error, t.parent_step, taskledger._is_undone(t) as is_undone
    from taskledger.tasks t where t.id = w.parent_id offset 0
  ) as parent
  cross join lateral (
    select case
      when parent.is_undone then 'is undone'
      when s.next_calls is not null
        then format('has gone on from its failure with "%s"', array_to_string(s.next_calls, '", "'))
      when s.name is null then 'has stopped waiting for it'
      when parent.status = 'completed' and not parent.is_error and parent.parent_step is not null
        then 'has completed without it, and has told its own parent'
      when s.state = 'waiting' and s.request ->> 'mode' = 'settled'
        and parent.status in ('working', 'input_required')
        then 'is still running, and will be told of its failure'
      when (select true from taskledger.tasks r
        where r.retry_of = w.parent_id and (r.origin_id is null or r.from_step is not null) limit 1)
        then 'has been started again'
    end
  ) as why (reason)
  where w.parent_step is not null and reason is not null
  limit 1;
  return refusal;
end $$;

COMMENT ON FUNCTION taskledger._resume_refusal(id uuid) IS 'Internal: why a task cannot be resumed where it failed, or null if it can.';

CREATE FUNCTION taskledger._retry(id uuid, resume boolean, once boolean, from_step text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  earlier taskledger.tasks;
  retry_id uuid;
begin
  if from_step is not null and not resume then
    raise exception 'Only a resume can start from a step. A plain retry starts from nothing.'
      using errcode = 'TL400';
  elsif task.undo_of is not null then
    return taskledger._retry_undo(task, from_step);
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, false, false), 'TL409');
  select * into earlier from taskledger.tasks t
  where once and t.retry_of = task.id and (t.origin_id is not null) = resume
  limit 1;
  if found and from_step is not null and earlier.from_step is distinct from from_step then
    raise exception 'Task % has already been resumed, as %. Resume that one from "%".',
      id, earlier.id, from_step using errcode = 'TL409';
  elsif found then
    return earlier.id;
  end if;
  perform taskledger._raise_refusal(taskledger._retry_refusal(id, resume, from_step is not null), 'TL409')
  where resume;

  perform taskledger._hint('queued');
  retry_id := (taskledger._submit(json_build_object(
    'tool', task.tool, 'arguments', task.arguments::text, 'owner', task.owner,
    'scopes', task.scopes, 'priority', task.priority, 'ttlMs', task.ttl_ms, 'retryOf', id,
    'scheduledAt', task.scheduled_at, 'alertFor', task.alert_for,
    'originId', case when resume then coalesce(task.origin_id, id) end))).id;
  if resume then
    perform taskledger._copy_journal(id, retry_id, from_step);
  end if;
  update taskledger.tasks t set from_step = _retry.from_step
  where t.id = retry_id and _retry.from_step is not null;
  perform taskledger._wait_for_undos(retry_id);
  -- A parent that is resumed later must go on from the new task, even once this one is removed.
  update taskledger.child_outcomes o set latest_id = retry_id, had_journal = true
  where o.latest_id = task.id;
  return retry_id;
end $$;

COMMENT ON FUNCTION taskledger._retry(id uuid, resume boolean, once boolean, from_step text) IS 'Internal: starts a task again, from the start or from its journal.';

CREATE FUNCTION taskledger._retry_refusal(id uuid, resume boolean, from_a_step boolean) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select case
      when t.finished_at is null then format('Task %s has not finished. Cancel it first.', t.id)
      when t.undo_of is not null then case
        when t.status = 'completed' and not t.is_error then format(
          'Task %s has undone the task %s. To do the work again, retry that one.', t.id, t.undo_of)
        when t.undo_closed then format(
          'The undo %s has been given up, and might now take back newer work.', t.id)
        when not exists (select from taskledger.tasks undone where undone.id = t.undo_of)
          then format('The task %s that this one was to undo has been removed', t.undo_of)
      end
      when not exists (select from taskledger.tools where name = t.tool and runs_on_worker)
        then format('No worker runs the tool "%s", so its tasks cannot be retried', t.tool)
      when resume and (not from_a_step or taskledger._is_undone(t)) then taskledger._resume_refusal(t.id)
    end
    from taskledger.tasks t where t.id = _retry_refusal.id);
end $$;

COMMENT ON FUNCTION taskledger._retry_refusal(id uuid, resume boolean, from_a_step boolean) IS 'Internal: why a task cannot be started again in this way, or null if it can.';

CREATE FUNCTION taskledger._retry_undo(undo taskledger.tasks, from_step text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
  retry_id uuid := (select r.id from taskledger.tasks r where r.retry_of = undo.id);
begin
  if retry_id is not null then
    return retry_id;
  end if;
  perform from taskledger.tasks t where t.id = undo.undo_of for key share;
  perform taskledger._raise_refusal(taskledger._retry_refusal(undo.id, false, false), 'TL409');
  update taskledger.tasks t set undo_closed = true where t.id = undo.id;
  retry_id := (taskledger._make_undos(array[undo.undo_of], undo.id))[1];
  perform taskledger._copy_journal(undo.id, retry_id, from_step), taskledger._hint('queued');
  return retry_id;
end $$;

COMMENT ON FUNCTION taskledger._retry_undo(undo taskledger.tasks, from_step text) IS 'Internal: tries a failed undo again.';

CREATE FUNCTION taskledger._rooms(limits jsonb, running jsonb, owner text, key text) RETURNS TABLE(bucket text, by text, room integer, retry_ms double precision, rule jsonb)
    LANGUAGE plpgsql
    AS $$
declare
  step_ms float8;
  ahead_ms float8;
  rate_room integer;
begin
  for rule in select jsonb_array_elements(limits) loop
    "by" := rule ->> 'by';
    bucket := taskledger._bucket(rule ->> 'id', taskledger._key_by("by", owner, key));
    room := (rule ->> 'concurrency')::integer - coalesce((running ->> bucket)::integer, 0);
    retry_ms := null;
    if rule ? 'rate' and (room > 0 or room is null) then
      step_ms := (rule ->> 'perMs')::float8 / (rule ->> 'rate')::float8;
      ahead_ms := greatest(0, (
        select date_part('epoch', b.next_at - clock_timestamp()) * 1000
        from taskledger.rate_buckets b where b.id = bucket));
      rate_room := floor((rule ->> 'burst')::integer - ahead_ms / step_ms);
      room := least(room, rate_room);
      if rate_room <= 0 then
        retry_ms := ahead_ms - ((rule ->> 'burst')::integer - 1) * step_ms;
      end if;
    end if;
    return next;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._rooms(limits jsonb, running jsonb, owner text, key text) IS 'Internal: how many more tasks each limit lets start in a lane.';

CREATE FUNCTION taskledger._run_request(s taskledger.schedules, due_at timestamp with time zone) RETURNS json
    LANGUAGE sql STABLE
    RETURN json_build_object('tool', (s).tool, 'arguments', ((s).arguments)::text, 'owner', (s).owner, 'scopes', (s).scopes, 'schedule', (s).name, 'scheduledAt', due_at, 'actor', taskledger._actor());

COMMENT ON FUNCTION taskledger._run_request(s taskledger.schedules, due_at timestamp with time zone) IS 'Internal: the start of a schedule''s task for one time.';

CREATE FUNCTION taskledger._run_schedule_once(name text, token text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
#variable_conflict use_variable
begin
  perform from taskledger.schedules s where s.name = name for no key update;
  if exists (select from taskledger.manual_runs r where (r.schedule, r.token) = (name, token)) then
    return false;
  end if;
  perform taskledger.run_schedule(name);
  delete from taskledger.manual_runs r
  where r.schedule = name and r.started_at < now() - interval '30 days';
  insert into taskledger.manual_runs (schedule, token) values (name, token);
  return true;
end $$;

COMMENT ON FUNCTION taskledger._run_schedule_once(name text, token text) IS 'Internal: runs a schedule now, or returns false if this token has already run it.';

CREATE FUNCTION taskledger._save_schedules(given json, declaration text, alive_ms double precision) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  if declaration is not null then
    insert into taskledger.schedule_declarations as d (id, alive_until)
    values (declaration, now() + taskledger._ms(alive_ms))
    on conflict (id) do update set alive_until = greatest(d.alive_until, excluded.alive_until);
  else
    perform taskledger._lock_undeclared(g.name) from json_to_recordset(given) as g (name text);
  end if;

  insert into taskledger.schedules as s
    (name, cron, time_zone, tool, arguments, owner, scopes, overlap, next_at, declared_in)
  select g.name, g.cron, g."timeZone", g.tool, g.arguments::json, g.owner, g.scopes, g.overlap,
    g."nextAt", array_remove(array[declaration], null)
  from json_to_recordset(given) as g (
    name text, cron text, "timeZone" text, tool text, arguments text, owner text, scopes text[],
    overlap text, "nextAt" timestamptz)
  -- Processes that start together lock the rows in one order.
  order by g.name
  on conflict (name) do update
  set cron = excluded.cron, time_zone = excluded.time_zone, tool = excluded.tool,
    arguments = excluded.arguments, owner = excluded.owner, scopes = excluded.scopes,
    overlap = excluded.overlap, problem = null,
    -- An unchanged schedule keeps the time that it missed while every process was down.
    next_at = case
      when (s.cron, s.time_zone) = (excluded.cron, excluded.time_zone) and s.problem is null
      then s.next_at else excluded.next_at end,
    declared_in = excluded.declared_in || array(
      select d.id from taskledger.schedule_declarations d
      where d.id = any (s.declared_in) and d.id <> declaration);
  perform taskledger._hint('scheduled');
end $$;

COMMENT ON FUNCTION taskledger._save_schedules(given json, declaration text, alive_ms double precision) IS 'Internal: creates or replaces schedules, and keeps their pauses and last runs.';

CREATE FUNCTION taskledger._seal_horizon() RETURNS TABLE(at timestamp with time zone, issued bigint, writers json)
    LANGUAGE plpgsql
    AS $$
begin
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return;
  end if;
  at := clock_timestamp();
  -- The sequence may have been reset. The next writer then moves it past the ids in use.
  select greatest(last_value - (not is_called)::integer, used.id) into issued
  from taskledger.task_events_id_seq, taskledger._last_event_id() as used;
  writers := to_json(array(select taskledger._event_writers()));
  return next;
end $$;

COMMENT ON FUNCTION taskledger._seal_horizon() IS 'Internal: how far the history reaches now. Returns no row during a prune or an erasure.';

CREATE FUNCTION taskledger._set_aside(tool text, limits jsonb, lanes jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  -- Counting a deep lane at every claim would cost more than reading past it.
  deepest constant integer := case when random() < 0.02 then 1000 else 20 end;
  ids uuid[];
  buckets text[];
begin
  select array_agg(task), array_agg(seen.bucket) into ids, buckets
  from (
    select l.bucket, lane.ids, most, sum(cardinality(lane.ids)) over (partition by l.bucket) as sharing
    from jsonb_to_recordset(lanes) as l (owner text, key text, bucket text, until timestamptz)
    cross join least(floor(date_part('epoch', l.until - now())), deepest) as most
    cross join lateral (
      select array(
        select t.id from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (_set_aside.tool, l.owner, l.key)
          and t.queued_at is not null and not t.suspect and t.held_for is null
        limit most + 1) as ids
      offset 0
    ) as lane
  ) as seen
  cross join unnest(seen.ids) as task
  where seen.sharing <= seen.most;

  -- The lock makes a change of the limits wait, and then release these tasks too.
  if ids is null or not exists (
    select from taskledger.tools p where p.name = tool and taskledger._limits_of(p) = _set_aside.limits
    for share skip locked)
  then
    return;
  end if;

  -- Release them early, or a lane that stayed in the index would take their turn.
  with due as (
    update taskledger.rate_buckets b set release_at = least(b.release_at, l.until - interval '500 ms')
    from (
      select bucket, min(until) as until
      from jsonb_to_recordset(lanes) as l (bucket text, until timestamptz)
      where bucket = any (buckets) group by bucket
    ) as l
    where b.id = l.bucket
    returning b.id
  )
  update taskledger.tasks t set held_for = held.bucket
  from unnest(ids, buckets) as held (id, bucket)
  cross join lateral (
    select q.ctid as row_id from taskledger.tasks q where q.id = held.id and q.queued_at is not null
    for no key update skip locked
  ) as locked
  where t.ctid = locked.row_id and held.bucket in (select id from due);
end $$;

COMMENT ON FUNCTION taskledger._set_aside(tool text, limits jsonb, lanes jsonb) IS 'Internal: takes the tasks of lanes that wait for a rate out of the claim''s way.';

CREATE FUNCTION taskledger._set_paused(tool text, schedule text, wanted boolean, OUT kind text, OUT changed boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
declare
  target text := coalesce(tool, schedule);
  runs_on_worker boolean;
begin
  if num_nonnulls(tool, schedule) <> 1 then
    raise exception 'Name one tool or one schedule' using errcode = 'TL400';
  end if;
  -- Tasks can be submitted before any process has declared their tool.
  insert into taskledger.tools (name, runs_on_worker)
  select t.tool, true from taskledger.tasks t
  where wanted and t.tool = _set_paused.tool and t.queued_at is not null and not t.suspect
    and t.held_for is null
  limit 1
  on conflict do nothing;

  select p.runs_on_worker or p.paused into runs_on_worker from taskledger.tools p where p.name = tool;
  if runs_on_worker then
    kind := 'tool';
    update taskledger.tools p set paused = wanted where p.name = target and p.paused <> wanted;
    changed := found;
    perform taskledger._hint('queued');
  elsif exists (select from taskledger.schedules s where s.name = target) then
    kind := 'schedule';
    update taskledger.schedules s set paused = wanted where s.name = target and s.paused <> wanted;
    changed := found;
  elsif not runs_on_worker then
    raise exception 'No worker runs the tool %, so it cannot be paused', to_json(target)
      using errcode = 'TL409';
  else
    raise exception 'There is no % named %',
      case when tool is null then 'schedule' else 'task tool or schedule' end, to_json(target)
      using errcode = 'TL404';
  end if;
end $$;

COMMENT ON FUNCTION taskledger._set_paused(tool text, schedule text, wanted boolean, OUT kind text, OUT changed boolean) IS 'Internal: pauses or unpauses a tool or a schedule.';

CREATE FUNCTION taskledger._settle_awaited_tools() RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  awaited text;
  refusal text;
begin
  -- A row is locked while a child of its tool is being made.
  for awaited in select name from taskledger.awaited_tools for update skip locked loop
    if not exists (select from taskledger.tools where name = awaited and runs_on_worker) then
      refusal := taskledger._why_no_child('The call', awaited);
      continue when refusal is null;
      perform taskledger.fail(t.id, refusal) from taskledger.tasks t
      where t.tool = awaited and t.parent_id is not null and t.finished_at is null and t.worker is null;
    end if;
    delete from taskledger.awaited_tools where name = awaited;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._settle_awaited_tools() IS 'Internal: fails the children that waited for a tool, once no server can bring it.';

CREATE FUNCTION taskledger._share_out(lanes jsonb, wanted integer, last_owner text) RETURNS jsonb
    LANGUAGE plpgsql
    AS $$
begin
  return (
    with candidate as (
      select l.*,
        row_number() over (partition by l.owner order by head.priority desc, head.queued_at) as round
      from jsonb_to_recordset(lanes) as l (
        name text, tool text, owner text, key text, priority integer, start timestamptz,
        share integer, rooms jsonb)
      cross join lateral (
        select t.priority, t.queued_at from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
        order by t.priority desc, t.queued_at
        limit l.share
      ) as head
    ),
    ranked as materialized (
      select *, row_number() over (order by round, owner >= last_owner, owner desc) as place
      from candidate
    ),
    past_limit as (
      select place from (
        select place, room.value::integer as room,
          row_number() over (partition by room.key order by place) as taken
        from ranked, jsonb_each_text(ranked.rooms) as room
      ) as counted
      where taken > room
    ),
    shared as (
      select name, tool, owner, key, priority, start, count(*) as share
      from (
        select * from ranked where place not in (select place from past_limit)
        order by place limit wanted
      ) as best
      group by name, tool, owner, key, priority, start
    )
    select jsonb_agg(shared order by owner >= last_owner, owner desc, key desc) from shared);
end $$;

COMMENT ON FUNCTION taskledger._share_out(lanes jsonb, wanted integer, last_owner text) IS 'Internal: divides a claim among lanes that compete.';

CREATE FUNCTION taskledger._show_questions(id uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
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

COMMENT ON FUNCTION taskledger._show_questions(id uuid) IS 'Internal: brings a task''s status up to date with its open questions.';

CREATE FUNCTION taskledger._sort_out(ids uuid[], action text, any_status boolean) RETURNS TABLE(id uuid, outcome text, reason text, above uuid[])
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  select s.id, s.outcome, s.reason, case when s.reason is null and s.parent_step is not null
    then array(select w.id from taskledger._awaiting(s.parent_id) w) end
  from (
    select t.id, t.parent_id, t.parent_step,
      case
        when t.undo_of is not null and t.finished_at is not null then 'failed undo'
        when t.is_error and t.status = 'completed' then 'error result'
        else t.status
      end as outcome,
      case
        when action = 'proceed' then
          case when t.waiting_for is distinct from 'diverged' or t.finished_at is not null then 'notDiverged' end
        when action = 'cancel' then case
          when t.status = 'cancelled' then 'alreadyCancelled'
          when t.finished_at is not null then 'finished'
          when t.undo_of is not null then 'undo'
          when t.root_id is not null
            and (select r.undo_of is not null from taskledger.tasks r where r.id = t.root_id) then 'undo'
        end
        when t.finished_at is null then 'unfinished'
        when not any_status and t.status = 'completed' and not t.is_error then 'succeeded'
        -- An undo that was cut short has failed, whatever its status.
        when not any_status and t.status = 'cancelled' and t.undo_of is null then 'cancelled'
        when (select true from taskledger.tasks r where r.retry_of = t.id limit 1) then 'retried'
        when t.undo_of is not null and not taskledger._is_open_undo(t) then 'closedUndo'
        when t.tool not in (select name from taskledger.tools where runs_on_worker) then 'noWorker'
        when t.parent_step is not null and taskledger._was_run_again(t.id, t.parent_id) then 'parentRetried'
        when action = 'retry' then null
        when t.undo_of is null and taskledger._is_undone(t) then 'undone'
        when taskledger._resume_refusal(t.id) is not null then 'notResumable'
      end as reason
    from taskledger.tasks t where t.id = any (ids)
    offset 0
  ) as s
$$;

COMMENT ON FUNCTION taskledger._sort_out(ids uuid[], action text, any_status boolean) IS 'Internal: for each task, why a bulk cancel, retry, resume or proceed leaves it out, or else the ancestors that called it.';

CREATE FUNCTION taskledger._start_alerts(failed uuid[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  alerts json;
begin
  select json_agg(json_build_object(
    'tool', p.on_failure, 'owner', t.owner, 'scopes', t.scopes, 'actor', 'onFailure',
    'alertFor', t.id, 'traceparent', t.traceparent,
    'arguments', json_build_object(
      'taskId', t.id, 'tool', t.tool, 'owner', t.owner, 'arguments', t.arguments,
      'message', coalesce('The undo of the task ' || t.undo_of || ' failed: ', '')
        || coalesce(t.status_message, 'The task failed'))::text))
  into alerts
  from taskledger.tasks t join taskledger.tools p on p.name = t.tool
  where t.id = any (failed) and p.on_failure is not null;
  if alerts is not null then
    perform taskledger._insert_tasks(alerts);
  end if;
end $$;

COMMENT ON FUNCTION taskledger._start_alerts(failed uuid[]) IS 'Internal: starts the onFailure task of each failed task whose tool names one.';

CREATE FUNCTION taskledger._start_children(id uuid, worker text, token integer, name text, mode text, tool text, arguments text[], digest text, call_seq integer, concurrency integer, traceparent text, max_tree_size integer) RETURNS boolean
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
#variable_conflict use_variable
declare
  parent taskledger.tasks;
  awaited boolean := mode <> 'start';
  total integer := cardinality(arguments);
  has_earlier boolean := false;
  adopted integer := 0;
  finished boolean[];
  failed integer[];
  successors uuid[];
  made uuid[];
  resumed uuid[];
  left_to_do integer;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  elsif (
    select s.request ->> 'digest' = digest from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, 'children', name)
  ) then
    return true;
  end if;
  parent := taskledger._lock_task(id);
  if parent.root_id is not null and taskledger._is_abandoned(parent.parent_id, parent.parent_step) then
    perform taskledger._cancel_abandoned(array[id]);
    return false;
  end if;
  -- A tree whose top has been removed starts again from here.
  parent.tree_id := coalesce((
    select t.id from taskledger.tasks t where t.id = coalesce(parent.tree_id, parent.root_id)), id);
  perform taskledger._check_child(parent, name, tool);
  -- An operator has let the task proceed with another call under this name.
  delete from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'children', name);
  if parent.has_children then
    -- A proceed or a ctx.race may have left earlier children of this name. Cancel them first.
    perform taskledger._cancel_children(id, name, wait => true);
    delete from taskledger.follow_ups f where (f.task_id, f.name) = (id, name);
    has_earlier := awaited and exists (
      select from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name));
  end if;

  if has_earlier then
    -- A resume of a child locks it before its outcome, so this does too.
    perform from taskledger.tasks t
    where t.id = any (array(
      select o.latest_id from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name)))
    order by t.id for no key update;
    perform taskledger._move_outcomes(id, name, tool, arguments);
    perform taskledger._catch_up(id, name);
    select array_agg(s.index), array_agg(s.task), array_agg(s.finished),
      count(*) filter (where not s.finished)
    into failed, successors, finished, adopted
    from taskledger._successors(id, name) s;
    perform taskledger._adopt(parent, name, array_agg(s.index), array_agg(s.task))
    from unnest(failed, successors, finished) as s (index, task, is_finished)
    where not s.is_finished having count(*) > 0;
  else
    -- Check early, or in a full tree every parent would create its children before being refused.
    perform taskledger._check_tree(tree.task_id, name, tree.size + total, max_tree_size)
    from taskledger.trees tree where tree.task_id = parent.tree_id;
  end if;

  with missing as (
    select a.given, a.n - 1 as index, earlier.id as retry_of,
      case when earlier.is_undone is not true
        then coalesce(earlier.origin_id, earlier.id, o.origin_id) end as origin_id,
      row_number() over (order by a.n) + adopted as turn
    from unnest(arguments) with ordinality as a (given, n)
    left join lateral (
      select o.child_id, o.failure, o.origin_id from taskledger.child_outcomes o
      where has_earlier and (o.task_id, o.name, o.index) = (id, name, a.n::integer - 1)
      offset 0
    ) as o on true
    left join unnest(failed, successors, finished) as s (index, task, is_finished)
      on s.index = a.n - 1
    left join lateral (
      select t.id, t.origin_id, taskledger._is_undone(t) as is_undone
      from taskledger.tasks t where t.id = s.task offset 0
    ) as earlier on true
    where (o.child_id is null or o.failure is not null) and s.is_finished is not false
  )
  select array_agg(t.id), array_agg(case when t.origin_id is not null then t.retry_of end)
  into made, resumed
  from taskledger._insert_tasks((
    select json_agg(request) from (
      select tool, m.given as arguments, case when awaited then name end as step,
        case when awaited then m.index end as index, m.turn > concurrency as "awaitsTurn",
        m.retry_of as "retryOf", m.origin_id as "originId", traceparent
      from missing m order by m.turn
    ) as request), parent => parent) as t;

  if awaited and (parent.undo_waits or (parent.has_undo and exists (
    select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'began', name))))
  then
    update taskledger.tasks t set undo_waits = true where t.id = any (made);
  end if;

  if has_earlier then
    perform taskledger._copy_journal(r.earlier, r.child)
    from unnest(resumed, made) as r (earlier, child) where r.earlier is not null;
    delete from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.failure is not null and o.index >= 0;
  end if;

  left_to_do := case when awaited then coalesce(cardinality(made), 0) + adopted else 0 end;
  insert into taskledger.task_steps
    (task_id, kind, name, state, message, request, value, children_left, settled_at, call_seq)
  values (id, 'children', name, case left_to_do when 0 then 'done' else 'waiting' end,
    case when mode in ('map', 'settled') then taskledger._count_of(total - left_to_do, total)
      else format('Waiting for the child task "%s"', name) end,
    json_build_object('tool', tool, 'mode', mode, 'count', total, 'digest', digest),
    case when not awaited then to_json(made[1]) end,
    left_to_do, case left_to_do when 0 then now() end, call_seq);
  update taskledger.tasks t set has_children = true where t.id = id and awaited and not t.has_children;
  perform taskledger._grow_tree(parent.tree_id, name, coalesce(cardinality(made), 0), max_tree_size);
  return true;
end $$;

COMMENT ON FUNCTION taskledger._start_children(id uuid, worker text, token integer, name text, mode text, tool text, arguments text[], digest text, call_seq integer, concurrency integer, traceparent text, max_tree_size integer) IS 'Internal: makes the children of one ctx.call, ctx.map or ctx.start.';

CREATE FUNCTION taskledger._start_hook_tasks(name text, was text, becomes text, gap boolean, starts json) RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
declare
  hook taskledger.hooks;
  requests json;
  started uuid[];
begin
  -- An erasure must either find the new task, or have blanked its event by now.
  if not pg_try_advisory_xact_lock_shared(taskledger._history_lock()) then
    return null;
  end if;
  select * into hook from taskledger.hooks h
  where h.name = _start_hook_tasks.name and h.cursor = was for no key update skip locked;
  if not found then
    return null;
  end if;

  select json_agg(json_build_object(
    'tool', hook.tool, 'owner', hook.owner, 'scopes', hook.scopes, 'actor', 'hook:' || hook.name,
    'hookFor', e."taskId", 'arguments', s.arguments,
    -- With empty keys, a unique tool gets a new task and joins no existing one.
    'keys', '[]'::json) order by s.id)
  into requests
  from json_to_recordset(starts) as s (id bigint, arguments text)
  join json_to_recordset(taskledger._events(array(
    select id from json_to_recordset(starts) as s (id bigint)
  ))) as e (id bigint, "taskId" uuid, owner text) using (id)
  where e.owner is not null and not taskledger._stems_from_hook(e."taskId");
  started := array(select id from taskledger._insert_tasks(requests));

  update taskledger.hooks h
  set cursor = becomes, gap_at = case when gap then now() else h.gap_at end,
    last_at = case when started = '{}' then h.last_at else now() end,
    last_task_id = coalesce(started[cardinality(started)], h.last_task_id)
  where h.name = hook.name;
  return cardinality(started);
end $$;

COMMENT ON FUNCTION taskledger._start_hook_tasks(name text, was text, becomes text, gap boolean, starts json) IS 'Internal: starts a hook''s task for each of these events, and moves its cursor past them.';

CREATE FUNCTION taskledger._start_in_turn(ids uuid[]) RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
declare
  started integer;
begin
  update taskledger.tasks set waiting_for = null, queued_at = now(), updated_at = now()
  where id = any (array(
    select t.id from taskledger.tasks t
    where t.id = any (ids) and t.waiting_for = 'earlier'
      and taskledger._earlier_work(t) is null
    for no key update skip locked));
  get diagnostics started = row_count;
  return started;
end $$;

COMMENT ON FUNCTION taskledger._start_in_turn(ids uuid[]) IS 'Internal: queues those of these tasks that need wait no longer, and returns how many.';

CREATE FUNCTION taskledger._start_runs(names text[], times timestamp with time zone[]) RETURNS SETOF uuid
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_mergejoin TO 'off'
    SET enable_hashjoin TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._start_runs(names text[], times timestamp with time zone[]) IS 'Internal: starts or joins a task for each of these schedules, except those that must wait.';

CREATE FUNCTION taskledger._status_from_questions(id uuid, OUT status text, OUT message text, OUT asked_at timestamp with time zone) RETURNS record
    LANGUAGE plpgsql STABLE
    AS $$
declare
  diverged record;
begin
  select d.since,
    case d.task_id when id then 'The task has diverged. '
      else format('Its child task %s has diverged. ', d.task_id) end || d.cause as message
  into diverged
  from (
    select * from taskledger.divergences d where d.task_id = id
    union all
    (select * from taskledger.divergences d where d.root_id = id limit 1)
  ) as d limit 1;

  select
    case when bool_or(q.approvers is null) then 'input_required' else 'working' end,
    nullif(concat_ws(' | ',
      diverged.message,
      'Waiting for an answer: ' || string_agg(q.message, ' | ') filter (where q.approvers is null),
      string_agg('Waiting for approval by someone else with the scope ' || q.approvers || ': '
        || q.message, ' | ')), ''),
    least(min(q.created_at), diverged.since)
  into status, message, asked_at
  from (
    select * from taskledger._questions(id) q order by q.approvers is not null, q.created_at limit 10
  ) as q;
end $$;

COMMENT ON FUNCTION taskledger._status_from_questions(id uuid, OUT status text, OUT message text, OUT asked_at timestamp with time zone) IS 'Internal: the status and message that a task''s open questions, or a divergence, give it.';

CREATE FUNCTION taskledger._stems_from_hook(id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
begin
  return exists (
    with recursive line (task_id, actor) as (
      select _stems_from_hook.id, null::text
      union
      select source, first.actor from line
      cross join lateral (
        (select t.created_by,
          array_remove(array[t.parent_id, t.undo_of, t.retry_of, t.hook_for, t.alert_for], null)
        from taskledger.tasks t where t.id = line.task_id)
        union all
        (select e.actor, e.source_ids from taskledger.task_events e
        where e.task_id = line.task_id and e.event = 'created')
        limit 1
      ) as first (actor, source_ids)
      cross join unnest(first.source_ids) as source
    )
    select from line where starts_with(actor, 'hook:'));
end $$;

COMMENT ON FUNCTION taskledger._stems_from_hook(id uuid) IS 'Internal: whether a hook started this task, or one whose child, retry, undo or alert it is.';

CREATE FUNCTION taskledger._step_detail(event text, request json, value json, message text, approvers text) RETURNS json
    LANGUAGE sql STABLE
    RETURN CASE event WHEN 'asked'::text THEN CASE WHEN (approvers IS NULL) THEN request ELSE ((('{"approvers":'::text || to_json(approvers)) || COALESCE((','::text || "substring"((request)::text, '^\s*\{\s*(".*)$'::text)), '}'::text)))::json END WHEN 'answered'::text THEN value WHEN 'step_failed'::text THEN json_build_object('error', message) ELSE NULL::json END;

COMMENT ON FUNCTION taskledger._step_detail(event text, request json, value json, message text, approvers text) IS 'Internal: what the history keeps of a question, an answer or a failure.';

CREATE FUNCTION taskledger._step_event(kind text, state text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (kind = 'step'::text) THEN 'step_saved'::text WHEN (kind = 'began'::text) THEN 'step_began'::text WHEN (kind = 'unheard'::text) THEN CASE state WHEN 'timed_out'::text THEN 'message_unreceived'::text ELSE NULL::text END WHEN (kind = 'patch'::text) THEN 'patched'::text WHEN (kind = 'failure'::text) THEN 'step_failed'::text WHEN (state = 'timed_out'::text) THEN 'timed_out'::text WHEN (kind = 'question'::text) THEN CASE state WHEN 'waiting'::text THEN 'asked'::text ELSE 'answered'::text END WHEN ((kind = 'signal'::text) AND (state = 'done'::text)) THEN 'signalled'::text WHEN ((kind = 'message'::text) AND (state = 'done'::text)) THEN 'received'::text ELSE NULL::text END;

COMMENT ON FUNCTION taskledger._step_event(kind text, state text) IS 'Internal: the event that a step''s row stands for, in the state that it has.';

CREATE FUNCTION taskledger._step_lock(id uuid, name text) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN hashtextextended((('taskledger step '::text || id) || name), (0)::bigint);

COMMENT ON FUNCTION taskledger._step_lock(id uuid, name text) IS 'Internal: the key of the advisory lock that a step''s open transaction holds.';

CREATE FUNCTION taskledger._stop_diverged(id uuid, cause text, strayed boolean) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  root uuid := (select t.root_id from taskledger.tasks t where t.id = _stop_diverged.id);
begin
  insert into taskledger.divergences (task_id, since, strayed, cause, root_id, held_ids, deadlines)
  select _stop_diverged.id, now(), strayed, cause, root, array_agg(w.id), array_agg(w.deadline_at)
  from taskledger._awaiting(_stop_diverged.id) w;
  insert into taskledger.follow_ups (task_id) select root where root is not null;

  update taskledger.tasks t
  set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
    wake_at = null, waiting_for = 'diverged', clock_stopped_at = null,
    deadline_credit = t.deadline_credit + coalesce(date_part('epoch', now() - t.clock_stopped_at), 0),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_stop_diverged.id) as shown
  where t.id = _stop_diverged.id;
end $$;

COMMENT ON FUNCTION taskledger._stop_diverged(id uuid, cause text, strayed boolean) IS 'Internal: puts a task in the phase diverged.';

CREATE FUNCTION taskledger._strikes_left(id uuid) RETURNS integer
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return 3 - (
    select count(*) from taskledger.task_events e
    where e.task_id = _strikes_left.id and e.event = 'lease_lapsed' and e.id > (
      select coalesce(max(p.id), 0) from taskledger.task_events p
      where p.task_id = _strikes_left.id and p.event in ('step_saved', 'waiting', 'retrying')));
end $$;

COMMENT ON FUNCTION taskledger._strikes_left(id uuid) IS 'Internal: how many more lapses make a task a suspect. Negative once it is one and lapses again.';

CREATE FUNCTION taskledger._submit(request json) RETURNS taskledger.tasks
    LANGUAGE plpgsql
    AS $$
declare
  r record;
  task taskledger.tasks;
  is_unique boolean := false;
  repeated boolean := false;
  key_id text;
begin
  select * into r from json_to_record(request) as fields (
    id uuid, owner text, tool text, arguments text, "idempotencyKey" text, "maxUnfinished" integer,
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

  -- The loop repeats if another transaction has just taken the same key, or if the insert has left
  -- the start out because its tool is unique. So other tools do not pay for finding that out.
  while task.id is null loop
    if repeated or r."maxUnfinished" is not null then
      is_unique := exists (
        select from taskledger.tools where name = r.tool and unique_path is not null);
    end if;
    repeated := true;
    if r."maxUnfinished" is not null and not is_unique then
      perform taskledger._lock_owner(r.owner);
    end if;
    if r."idempotencyKey" is not null then
      task := taskledger._earlier_start(r.owner, r.tool, r."idempotencyKey", r.arguments);
      if task.id is not null then
        return task;
      end if;
    end if;

    if not is_unique then
      if r."maxUnfinished" is not null then
        perform taskledger._check_unfinished(r.owner, r."maxUnfinished", 0);
      end if;
      select * into task from taskledger._insert_tasks(json_build_array(request));
    elsif r."idempotencyKey" is null then
      task := taskledger._join_or_insert(request);
    else
      -- The key is taken first, or two starts with it could join one task and make another.
      insert into taskledger.idempotency_keys (id, arguments_hash)
      values (
        taskledger._idempotency_id(r.owner, r.tool, r."idempotencyKey"),
        taskledger._unique_key('arguments', r.arguments))
      on conflict do nothing
      returning id into key_id;
      continue when not found;
      task := taskledger._join_or_insert(request);
      if task.id is null then
        delete from taskledger.idempotency_keys where id = key_id;
      else
        update taskledger.idempotency_keys set task_id = task.id where id = key_id;
      end if;
    end if;
  end loop;

  -- A task that was joined keeps its own answers.
  if r.answers is not null and task.id = r.id then
    perform taskledger._act_as(r.actor);
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
    select task.id, 'question', key, 'done', value::json, now(), r.actor
    from json_each_text(r.answers);
  end if;
  return task;
end $$;

COMMENT ON FUNCTION taskledger._submit(request json) IS 'Internal: creates one task, under an idempotency key or a limit, or joins one.';

CREATE FUNCTION taskledger._submit_in_transaction(request json) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
begin
  lock table taskledger.tasks in row exclusive mode;
  perform taskledger._hint('queued');
  return (taskledger._submit(request)).id;
end $$;

COMMENT ON FUNCTION taskledger._submit_in_transaction(request json) IS 'Internal: creates one task in the caller''s own transaction.';

CREATE FUNCTION taskledger._successors(id uuid, name text) RETURNS TABLE(index integer, task uuid, finished boolean, succeeded boolean)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  select o.index, best.id, best.finished, best.succeeded
  from taskledger.child_outcomes o
  left join lateral (
    with recursive line (id) as (
      select unnest(array[o.child_id, o.latest_id])
      union
      select r.id from line
      cross join lateral (select t.id from taskledger.tasks t where t.retry_of = line.id offset 0) as r
    )
    select t.id, t.finished_at is not null as finished,
      t.status = 'completed' and not t.is_error as succeeded
    from line cross join lateral (select * from taskledger.tasks where id = line.id offset 0) as t
    where t.id <> o.child_id or o.latest_id = o.child_id
    order by succeeded desc, finished, t.created_at desc, t.id = o.child_id
    limit 1
  ) as best on true
  where (o.task_id, o.name) = (_successors.id, _successors.name)
    and o.failure is not null and o.index >= 0
$$;

COMMENT ON FUNCTION taskledger._successors(id uuid, name text) IS 'Internal: for each failed child of a call or map, the task that has got furthest with its work.';

CREATE FUNCTION taskledger._sweep_undos() RETURNS integer
    LANGUAGE plpgsql
    SET jit TO 'off'
    AS $$
declare
  waiting uuid[] := array(select id from taskledger.tasks where waiting_for = 'earlier');
begin
  perform taskledger._act_as('sweeper');
  delete from taskledger.live_attempts where ctid = any (array(
    select ctid from taskledger.live_attempts
    where alive_until < now() and taskledger._lapse_counts(worker)
    for update skip locked));
  return case waiting when '{}' then 0 else taskledger._start_in_turn(waiting) end;
end $$;

COMMENT ON FUNCTION taskledger._sweep_undos() IS 'Internal: forgets the attempts of dead workers, and queues what waited for earlier work.';

CREATE FUNCTION taskledger._take_key(id uuid, name text) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  actor text := taskledger._actor();
  kept record;
begin
  select k.value, k.sent_at, k.sent_by into kept
  from taskledger.task_steps s
  cross join lateral (select * from taskledger.signal_keys k where k.key = s.key offset 0) as k
  where (s.task_id, s.kind, s.name) = (id, 'signal', _take_key.name) and s.state = 'waiting'
    and taskledger._in_time(k.sent_at, k.expires_at, s.keyed_at, s.wake_at);
  if not found then
    return false;
  end if;

  perform taskledger._act_as(kept.sent_by);
  -- A race goes by when the signal was sent, and not by when it was noticed.
  update taskledger.task_steps s
  set state = 'done', value = kept.value, settled_at = kept.sent_at, settled_by = kept.sent_by
  where (s.task_id, s.kind, s.name) = (id, 'signal', _take_key.name);
  perform taskledger._act_as(actor);
  return true;
end $$;

COMMENT ON FUNCTION taskledger._take_key(id uuid, name text) IS 'Internal: gives an open wait the signal that is kept for its key, if there is one.';

CREATE FUNCTION taskledger._tell_root() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
declare
  root uuid := coalesce(new.root_id, old.root_id);
begin
  insert into taskledger.follow_ups (task_id) values (root);
  perform taskledger._follow_up(array[root]);
  return null;
end $$;

COMMENT ON FUNCTION taskledger._tell_root() IS 'Internal: shows a child''s question, or its end, on the task that the client waits for.';

CREATE FUNCTION taskledger._time_out(id uuid, kind text, name text) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  -- A signal that was sent in time counts, though no worker had delivered it yet.
  if kind = 'signal' and taskledger._take_key(id, name) then
    return;
  end if;
  update taskledger.task_steps s
  set settled_at = now(),
    state = case s.kind when 'sleep' then 'done' when 'failure' then 'again' else 'timed_out' end
  where (s.task_id, s.kind, s.name) = (id, _time_out.kind, _time_out.name)
    -- A message that came in time is still to be received.
    and not (s.kind = 'message' and exists (
      select from taskledger.task_messages m
      where m.task_id = _time_out.id and m.sent_at <= s.wake_at));
end $$;

COMMENT ON FUNCTION taskledger._time_out(id uuid, kind text, name text) IS 'Internal: ends a wait whose time has come.';

CREATE FUNCTION taskledger._time_pause() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
begin
  new.paused_seconds := taskledger._time_paused(old.paused_seconds, old.paused_at);
  new.paused_at := case when new.paused then now() end;
  return new;
end $$;

COMMENT ON FUNCTION taskledger._time_pause() IS 'Internal: adds up a tool''s pauses, which default deadlines leave out.';

CREATE FUNCTION taskledger._time_paused(earlier double precision, since timestamp with time zone) RETURNS double precision
    LANGUAGE sql STABLE
    AS $$
  select coalesce(earlier, 0) + coalesce(date_part('epoch', now() - since), 0)
$$;

COMMENT ON FUNCTION taskledger._time_paused(earlier double precision, since timestamp with time zone) IS 'Internal: the seconds that a tool has ever been paused.';

CREATE FUNCTION taskledger._time_spent(id uuid, at_most integer, OUT bars json, OUT totals json) RETURNS record
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with change as (
    select e.id, e.event, e.at, lead(e.event) over w as next, lead(e.at) over w as next_at
    from taskledger.task_events e
    where e.task_id = _time_spent.id and e.event in ('created', 'started', 'resumed', 'waiting',
      'woken', 'released', 'diverged', 'proceeded', 'retrying', 'lease_lapsed')
    window w as (order by e.id)
  ),
  stretch as (
    select c.at, greatest(c.at, coalesce(c.next_at, t.finished_at, now())) as until,
      ntile(at_most) over (order by c.id) as part,
      case
        when c.event in ('started', 'resumed') then 'running'
        when c.event in ('waiting', 'diverged') then 'waiting'
        when c.event = 'retrying' then 'backing off'
        -- Only a task that was not in the queue is woken.
        when c.next = 'woken' or (c.next is null and t.finished_at is null and t.queued_at is null)
          then case c.event when 'lease_lapsed' then 'backing off' else 'waiting' end
        else 'queued'
      end as state
    from change c, taskledger.tasks t where t.id = _time_spent.id
  )
  select
    (select coalesce(json_agg(bar order by part), '[]') from (
      select part, taskledger._bar((array_agg(state order by until - at desc))[1], min(at), max(until)) as bar
      from stretch group by part) as joined),
    (select coalesce(json_object_agg(state, ms), '{}') from (
      select state, date_part('epoch', sum(until - at)) * 1000 as ms from stretch group by state) as summed)
$$;

COMMENT ON FUNCTION taskledger._time_spent(id uuid, at_most integer, OUT bars json, OUT totals json) IS 'Internal: when a task was queued, running, waiting and backing off, by its history.';

CREATE FUNCTION taskledger._timeline(id uuid, at_most integer) RETURNS TABLE(kind text, name text, last_name text, child_id uuid, count integer, failed integer, state text, bars json)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with task as materialized (
    select t.created_at, coalesce(t.finished_at, now()) as until,
      case when t.finished_at is null then 'waiting' else 'unfinished' end as open
    from taskledger.tasks t where t.id = _timeline.id
  ),
  entry as materialized (
    select s.kind, s.name, s.state, s.started_at, s.created_at, s.settled_at, s.later_tries,
      s.blamed or s.next_calls is not null as went_wrong
    from taskledger.task_steps s
    where s.task_id = _timeline.id
      and s.kind in ('step', 'failure', 'sleep', 'signal', 'question', 'message', 'children')
  ),
  try (name, state, since, until) as materialized (
    select name, case kind when 'step' then 'done' else 'failed' end,
      -- A ctx.transaction began at settled_at. For a step from 0.1.0, settled_at is only when its
      -- write began, so a gap under 100 ms is ignored.
      coalesce(started_at, case when kind = 'step' and settled_at < created_at - interval '100 ms'
        then settled_at end, created_at), created_at
    from entry where kind in ('step', 'failure')
    union all
    select name, 'failed', later_tries[n], later_tries[n + 1]
    from entry, generate_series(1, cardinality(later_tries), 2) as n where later_tries is not null
    union all
    select name, 'backing off', task.until, task.until
    from entry, task where kind = 'failure' and state = task.open
    union all
    select r.name, 'running', r.since, now() from taskledger.running_steps r where r.task_id = _timeline.id
  ),
  child as not materialized (
    select c.id, c.tool, c.parent_step, c.parent_index, c.status, c.created_at,
      c.status = 'failed' or c.is_error as has_failed, coalesce(c.finished_at, now()) as until
    from taskledger.tasks c where c.parent_id = _timeline.id
  ),
  -- The others can have no row of their own, and are only counted.
  notable_child as materialized (
    select * from child order by has_failed desc, until - created_at desc, parent_index limit at_most + 1
  ),
  item (kind, name, child_id, place, state, has_failed, since, until, count, failed) as (
    select 'step', name, null::uuid, null::integer, (array_agg(state order by until desc))[1],
      bool_or(state = 'failed'), min(since), max(until), 1, null::bigint
    from try group by name
    union all
    select kind, name, null, null,
      case when state = 'waiting' then task.open when went_wrong then 'failed' else replace(state, '_', ' ') end,
      went_wrong, entry.created_at, coalesce(settled_at, task.until), 1, null
    from entry, task
    where kind not in ('step', 'failure')
      -- Children have rows of their own, unless they are removed or belong to an earlier task.
      and (kind <> 'children' or (select true from child where parent_step = entry.name limit 1) is null)
    union all
    select 'child', coalesce(parent_step || '[' || parent_index || '] ', '') || tool, c.id, parent_index,
      case when status = 'completed' and has_failed then 'error result' else status end,
      has_failed, created_at, until, 1, null
    from notable_child c
    union all
    select 'children', '', null, null, 'several', false, min(created_at), max(until), count(*),
      count(*) filter (where has_failed)
    from child where child.id not in (select c.id from notable_child c) having count(*) > 0
  ),
  own as materialized (
    select item.*, item.until < task.created_at and child_id is null and state <> 'several' as is_copied from item, task
  ),
  ranked as (
    select *, count(*) over () <= at_most or row_number() over (
      order by state = 'several', state in ('running', 'waiting', 'backing off') desc, state in ('failed', 'error result') desc,
        has_failed desc, until - since desc, place) <= at_most / 3 as is_alone
    from own where not is_copied
  ),
  placed as (
    select *, kind = 'child' or state = 'several' as is_child, row_number() over w as nth, count(*) filter (where is_alone) over w as after
    from ranked window w as (order by since, place, name, child_id)
  ),
  lane as (
    select case when count(*) = 1 then min(kind) when is_child then 'children' else 'calls' end as kind,
      (array_agg(name order by nth))[1] as name, (array_agg(name order by nth desc))[1] as last_name,
      case count(*) when 1 then min(child_id::text)::uuid end as child_id, sum(count) as count,
      sum(coalesce(failed, (state in ('failed', 'error result'))::integer)) as failed,
      case count(*) when 1 then min(state) else 'several' end as state,
      min(since) as since, max(until) as until, min(nth) as nth
    from placed group by is_alone, is_child, case when is_alone or not is_child then after end
  )
  select kind, name, last_name, child_id, count::integer, failed::integer, state, bars from (
    select kind, name, last_name, child_id, count, failed, state, nth, coalesce(case
      when kind = 'step' then (
        select json_agg(taskledger._bar(try.state, try.since, try.until) order by try.until)
        from try where try.name = lane.name)
      when kind = 'child' then (
        select bars from taskledger._time_spent(child_id, 20) where json_array_length(bars) > 0)
    end, json_build_array(taskledger._bar(state, greatest(since, task.created_at), lane.until))) as bars
    from lane, task
    union all
    select 'copied', '', '', null, count(*), 0, 'done', 0, '[]' from own where is_copied having count(*) > 0
  ) as lanes order by nth
$$;

COMMENT ON FUNCTION taskledger._timeline(id uuid, at_most integer) IS 'Internal: the rows of a task''s timeline.';

CREATE FUNCTION taskledger._tree_summary(task_id uuid, children integer, nodes integer, counted integer) RETURNS TABLE(level integer, id uuid, parent_id uuid, step text, index integer, tool text, status text, is_error boolean, status_message text, counts json, error_results integer, below json)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with recursive below as materialized (select * from taskledger._count_below(task_id, counted)),
  node as (
    select 0 as level, task_id as id, '{}'::bigint[] as path
    union all
    select node.level + 1, c.id, node.path || c.place
    from node cross join lateral (
      select id, row_number() over (order by is_bad desc, created_at, parent_index) as place from (
        select id, created_at, parent_index,
          status = 'failed' or is_error or id in (select b.id from below b) as is_bad
        from taskledger.tasks where parent_id = node.id
        order by is_bad desc, status = 'input_required' desc, status = 'working' desc,
          created_at, parent_index
        limit children) as listed
    ) as c
  )
  select level, t.id, t.parent_id, t.parent_step, t.parent_index, t.tool, t.status, t.is_error,
    left(t.status_message, 200), own.counts, own.error_results,
    json_build_object('failed', coalesce(b.failed, 0), 'errorResults', coalesce(b.error_results, 0),
      'countedAll', (select counted_all from below limit 1))
  from (select * from node limit nodes) as node
  left join below b on b.id = node.id
  cross join lateral (select * from taskledger.tasks where id = node.id offset 0) as t
  cross join lateral (
    select coalesce(json_object_agg(status, tasks), '{}') as counts,
      coalesce(sum(errors) filter (where status = 'completed'), 0)::integer as error_results
    from (
      select status, count(*) as tasks, count(*) filter (where is_error) as errors
      from taskledger.tasks where parent_id = t.id group by status) as by_status
  ) as own
  order by path
$$;

COMMENT ON FUNCTION taskledger._tree_summary(task_id uuid, children integer, nodes integer, counted integer) IS 'Internal: the top of a task''s tree, with each listed task''s children counted by status, and the failures below it.';

CREATE FUNCTION taskledger._trouble_of(t taskledger.tasks) RETURNS text
    LANGUAGE sql STABLE
    RETURN CASE WHEN ((t).waiting_for = 'diverged'::text) THEN taskledger._divergence_of((t).id) WHEN ((t).wake_at IS NOT NULL) THEN COALESCE((t).last_error, (t).status_message) ELSE (t).status_message END;

COMMENT ON FUNCTION taskledger._trouble_of(t taskledger.tasks) IS 'Internal: the message of a task by which common_errors and the filter `cause` group it.';

CREATE FUNCTION taskledger._try_submit(requests json) RETURNS SETOF taskledger.tasks
    LANGUAGE plpgsql
    SET lock_timeout TO '5ms'
    AS $$
declare
  request json;
  started taskledger.tasks[];
begin
  for request in select json_array_elements(requests) loop
    started := started || taskledger._submit(request);
  end loop;
  return query select * from unnest(started);
exception when lock_not_available then
  return;
end $$;

COMMENT ON FUNCTION taskledger._try_submit(requests json) IS 'Internal: starts or joins a task for each request, in order, or for none if one would have to wait.';

CREATE FUNCTION taskledger._turn_at(id uuid) RETURNS integer
    LANGUAGE sql STABLE
    AS $$
  select count(*)::integer from taskledger.task_joins j where j.task_id = _turn_at.id
$$;

COMMENT ON FUNCTION taskledger._turn_at(id uuid) IS 'Internal: the turn of the plain call that got this task last.';

CREATE FUNCTION taskledger._unreceived(id uuid) RETURNS integer
    LANGUAGE plpgsql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
begin
  return (select count(*) from taskledger.task_messages m where m.task_id = _unreceived.id and m.unreceived)
    + (select count(*) from taskledger.task_steps s
      where s.task_id = _unreceived.id and s.kind = 'unheard' and s.state = 'timed_out');
end $$;

COMMENT ON FUNCTION taskledger._unreceived(id uuid) IS 'Internal: how many messages a task has accepted, and will never receive.';

CREATE FUNCTION taskledger._wait(id uuid, worker text, token integer, kinds text[], names text[], opened json, withdrawn json, next_seq integer, park boolean) RETURNS json
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
declare
  settled json;
  pending record;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return null;
  end if;
  if json_array_length(withdrawn) > 0 then
    perform taskledger._withdraw(id, withdrawn);
  end if;
  for pending in
    select s.* from unnest(kinds, names) as w (kind, name)
    cross join lateral (
      select s.kind, s.name, s.wake_at from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.state = 'waiting'
        and (s.wake_at <= now() or s.key is not null)
      offset 0
    ) as s
  loop
    if pending.wake_at <= now() then
      perform taskledger._time_out(id, pending.kind, pending.name);
    else
      -- No other wait may be put before a signal that was sent earlier, and is not yet delivered.
      perform taskledger._take_key(id, pending.name);
    end if;
  end loop;
  -- A write of no rows still costs as much as several reads, for its triggers.
  if json_array_length(opened) > 0 then
    perform taskledger._open_waits(id, opened);
  end if;

  -- If some have a seq already, the reply to an earlier call was lost.
  if (
    select bool_or(w.state <> 'waiting' or w.kind = 'message') and bool_or(w.seq >= next_seq) is not true
    from taskledger._waits(id, kinds, names) w
  ) then
    perform taskledger._put_in_order(id, kinds, names, next_seq);
  end if;
  select json_agg(e order by e.seq) into settled
  from taskledger._waits(id, kinds, names) w
  cross join lateral taskledger._entry(id, w.kind, w.name) e
  where w.seq >= next_seq or w.state = 'again';

  park := park and settled is null;
  if park then
    -- The present code has called these, so later runs must too.
    update taskledger.task_steps s set optional = false, call_seq = least(s.call_seq, next_seq)
    from unnest(kinds, names) as w (kind, name)
    where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) and s.optional;
    perform taskledger._park_on(id, kinds, names);
  elsif 'question' = any (kinds) or json_array_length(withdrawn) > 0 then
    perform taskledger._show_questions(id);
  end if;
  return json_build_object('settled', coalesce(settled, '[]'), 'parked', park, 'nextMs', (
    select date_part('epoch', min(w.wake_at) - clock_timestamp()) * 1000
    from taskledger._waits(id, kinds, names) w where w.state = 'waiting'));
end $$;

COMMENT ON FUNCTION taskledger._wait(id uuid, worker text, token integer, kinds text[], names text[], opened json, withdrawn json, next_seq integer, park boolean) IS 'Internal: opens a run''s waits, and returns those that have settled or parks the task.';

CREATE FUNCTION taskledger._wait_for_undos(id uuid) RETURNS void
    LANGUAGE sql
    AS $$
  update taskledger.tasks t set queued_at = null, waiting_for = 'earlier'
  where t.id = _wait_for_undos.id and t.queued_at is not null
    and taskledger._earlier_work(t) is not null
$$;

COMMENT ON FUNCTION taskledger._wait_for_undos(id uuid) IS 'Internal: holds a new task back while the work that it repeats is being undone.';

CREATE FUNCTION taskledger._waits(id uuid, kinds text[], names text[]) RETURNS TABLE(n bigint, kind text, name text, state text, seq integer, message text, wake_at timestamp with time zone, settled_at timestamp with time zone, created_at timestamp with time zone)
    LANGUAGE sql STABLE
    AS $$
  select w.n, s.kind, s.name, s.state, s.seq, s.message, s.wake_at, s.settled_at, s.created_at
  from unnest(kinds, names) with ordinality as w (kind, name, n)
  cross join lateral (
    select * from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) offset 0
  ) as s
$$;

COMMENT ON FUNCTION taskledger._waits(id uuid, kinds text[], names text[]) IS 'Internal: the rows of the waits named, with their places in the arrays.';

CREATE FUNCTION taskledger._wake(id uuid) RETURNS void
    LANGUAGE plpgsql
    AS $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    queued_at = now(), wake_at = null, waiting_for = null, updated_at = now(),
    deadline_credit = t.deadline_credit + coalesce(date_part('epoch', now() - t.clock_stopped_at), 0),
    clock_stopped_at = null
  from taskledger._status_from_questions(_wake.id) as shown
  where t.id = _wake.id and t.waiting_for not in ('outside', 'turn', 'diverged', 'earlier')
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

COMMENT ON FUNCTION taskledger._wake(id uuid) IS 'Internal: queues a parked task again.';

CREATE FUNCTION taskledger._wake_timers(actor text, OUT woken uuid[], OUT any_queued boolean, OUT next_ms double precision, OUT any_diverged boolean) RETURNS record
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  delivered record;
  has_backlog boolean;
  parents uuid[];
  next_release timestamptz;
begin
  perform taskledger._act_as(actor);
  parents := array(select distinct f.task_id from taskledger.follow_ups f limit 500);
  perform taskledger._follow_up(parents);
  any_queued := cardinality(parents) > 0;
  has_backlog := taskledger._cancels_left() = 0;
  if has_backlog then
    -- Cancel running tasks ahead of the backlog, so that their handlers stop.
    perform taskledger._cancel_abandoned(array(
      select t.id from taskledger.tasks t
      where t.worker is not null and t.root_id is not null
        and taskledger._is_abandoned(t.parent_id, t.parent_step)
      for no key update skip locked));
  end if;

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

  select min(b.release_at) into next_release from taskledger.rate_buckets b;
  if next_release > now() then
    next_ms := least(next_ms, extract(epoch from next_release - clock_timestamp()) * 1000);
  elsif next_release is not null and taskledger._release_held(array(
    select b.id from taskledger.rate_buckets b where b.release_at <= now()
    order by b.release_at limit 500))
  then
    any_queued := true;
    next_ms := 0;
  end if;

  if (select c.id from taskledger.key_checks c order by c.awaited, c.id limit 1) is not null then
    delivered := taskledger._deliver_keys();
    woken := woken || delivered.woken;
    next_ms := case when delivered.more then 0 else next_ms end;
  end if;
  any_queued := any_queued or cardinality(woken) > 0;
  next_ms := case when has_backlog then 0 else next_ms end;
  -- The ORDER BY makes the planner use the index.
  any_diverged := (select d.task_id from taskledger.divergences d order by d.task_id limit 1) is not null;
end $$;

COMMENT ON FUNCTION taskledger._wake_timers(actor text, OUT woken uuid[], OUT any_queued boolean, OUT next_ms double precision, OUT any_diverged boolean) IS 'Internal: wakes the tasks whose time has come, or whose key has its signal.';

CREATE FUNCTION taskledger._walk_lanes(tool text, limits jsonb, top_owner text, last_owner text, last_key text, wanted integer, skip_locked boolean) RETURNS TABLE(owner text, key text, priority integer, queued_at timestamp with time zone, turn integer, room integer, rooms jsonb, retry_ms double precision)
    LANGUAGE plpgsql
    AS $$
declare
  above_all constant text := top_owner || 'z';
  wrapped boolean := false;
  running jsonb;
  all_full boolean;
  moved boolean;
  rates text[];
  waiting jsonb[];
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
        bool_or(r.room <= 0 and r.by is null),
        array_agg(r.bucket order by r.retry_ms desc nulls last) filter (where r.rule ? 'rate')
      into room, rooms, retry_ms, all_full, rates
      from taskledger._rooms(limits, running, owner, key) as r;

      if room > 0 and rates is not null then
        -- A new task must not pass those that were set aside.
        perform taskledger._release_held(rates);
      elsif retry_ms >= 1000 and not all_full and coalesce(cardinality(waiting), 0) < 500 then
        waiting := waiting || jsonb_build_object('owner', owner, 'key', key, 'bucket', rates[1],
          'until', clock_timestamp() + taskledger._ms(retry_ms));
      end if;
    end if;
    turn := turn + (room > 0)::integer;
    return next;
  end loop;

  if waiting is not null then
    perform taskledger._set_aside(tool, limits, to_jsonb(waiting));
  end if;
end $$;

COMMENT ON FUNCTION taskledger._walk_lanes(tool text, limits jsonb, top_owner text, last_owner text, last_key text, wanted integer, skip_locked boolean) IS 'Internal: one tool''s lanes that have room, in turn.';

CREATE FUNCTION taskledger._was_refused(task_id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return exists (select from taskledger.tasks t where t.id = task_id and taskledger._is_refused(t));
end $$;

COMMENT ON FUNCTION taskledger._was_refused(task_id uuid) IS 'Internal: _is_refused, by the task''s id.';

CREATE FUNCTION taskledger._why_no_child(name text, tool text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
declare
  hider text := (
    select min(h.server) from taskledger.hidden_tools h join taskledger._server_rules using (server)
    where h.name = tool);
begin
  if hider is not null then
    return format('%s is refused: the rules of the server "%s" hide %s. To keep it for handlers, write "internal" in place of "hide".',
      name, hider, tool);
  elsif exists (select from taskledger._awaited_servers s where starts_with(tool, s.prefix)) then
    return null;
  end if;
  return format('%s names the tool "%s", which no worker runs. Define it with defineTask and a handler, and export it from the tools folder. If it belongs to another MCP server, see that a process has that server, that someone has connected to it if it needs that, and that the tool is not inline.',
    name, tool);
end $$;

COMMENT ON FUNCTION taskledger._why_no_child(name text, tool text) IS 'Internal: why a tool that no worker runs cannot be a child, or null if a server may yet bring it.';

CREATE FUNCTION taskledger._why_unserved(tool text) RETURNS text
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return (
    select case
      when count(*) = 0 then 'no live worker serves this tool'
      when max(w.alive_until) <= now() then 'no live worker serves this tool: its workers have died, '
        || 'or cannot write to the database (a full disk, a missing privilege, or a read-only server)'
      when every(w.claim_error is not null) filter (where w.alive_until > now())
        then 'its workers cannot claim tasks: ' || min(w.claim_error) filter (where w.alive_until > now())
    end
    from taskledger.workers w where tool = any (w.tools));
end $$;

COMMENT ON FUNCTION taskledger._why_unserved(tool text) IS 'Internal: why no worker can claim the tasks of a tool, if none can.';

CREATE FUNCTION taskledger._with_actor(starters text[]) RETURNS text[]
    LANGUAGE sql STABLE
    RETURN (SELECT array_agg(DISTINCT name.name) AS array_agg FROM unnest((_with_actor.starters || "substring"(taskledger._actor(), '^operator:(.*)$'::text))) name(name) WHERE (name.name IS NOT NULL));

COMMENT ON FUNCTION taskledger._with_actor(starters text[]) IS 'Internal: adds the operator who acts in this transaction, if one does, to a list of starters.';

CREATE FUNCTION taskledger._with_afterword(message text, afterword text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (afterword IS NULL) THEN message ELSE (COALESCE((regexp_replace(message, '([^.!?])$'::text, '\1.'::text) || ' '::text), ''::text) || afterword) END;

COMMENT ON FUNCTION taskledger._with_afterword(message text, afterword text) IS 'Internal: a status message as the task''s owner reads it.';

CREATE FUNCTION taskledger._with_defaults(value jsonb, defaults jsonb) RETURNS jsonb
    LANGUAGE plpgsql IMMUTABLE
    AS $$
declare
  field record;
  filled jsonb;
begin
  if value is null or value = 'null' and not defaults ? 'takesNull' then
    value := coalesce(defaults -> 'default', value);
  end if;
  if jsonb_typeof(value) = 'object' then
    for field in select f.key, f.value as defaults from jsonb_each(defaults -> 'properties') f loop
      filled := taskledger._with_defaults(value -> field.key, field.defaults);
      if filled is not null then
        value := value || jsonb_build_object(field.key, filled);
      end if;
    end loop;
  elsif jsonb_typeof(value) = 'array' and defaults ? 'items' then
    return (
      select coalesce(jsonb_agg(taskledger._with_defaults(item, defaults -> 'items') order by n), '[]')
      from jsonb_array_elements(value) with ordinality as items (item, n));
  end if;
  return value;
end $$;

COMMENT ON FUNCTION taskledger._with_defaults(value jsonb, defaults jsonb) IS 'Internal: arguments with the defaults of their tool''s schema.';

CREATE FUNCTION taskledger._withdraw(id uuid, waits json) RETURNS void
    LANGUAGE plpgsql
    AS $$
declare
  wait record;
  wait_key text;
begin
  for wait in select * from json_to_recordset(waits) as w (kind text, name text) loop
    delete from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, wait.kind, wait.name) and s.state = 'waiting'
    returning s.key into wait_key;
    if found and wait.kind = 'children' then
      perform taskledger._cancel_children(id, wait.name);
    elsif wait_key is not null then
      -- So that erasing the task still finds the signal that is kept for this key.
      insert into taskledger.task_steps (task_id, kind, name, state, key)
      values (id, 'unheard', wait.name, 'done', wait_key) on conflict do nothing;
    end if;
  end loop;
end $$;

COMMENT ON FUNCTION taskledger._withdraw(id uuid, waits json) IS 'Internal: closes the waits that have lost a ctx.race.';

CREATE FUNCTION taskledger._works_for_hook(id uuid) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
begin
  return exists (
    select from taskledger.tasks t where t.id = _works_for_hook.id
      and (t.finished_at is null or t.finished_at > now() - interval '1 minute')
  ) and taskledger._stems_from_hook(id);
end $$;

COMMENT ON FUNCTION taskledger._works_for_hook(id uuid) IS 'Internal: whether a task that this one''s handler submits now stems from a hook.';

CREATE FUNCTION taskledger._write_journals(worker_id text, ids uuid[], tokens integer[], kinds text[], names text[], seqs integer[], contents text[], failures text[]) RETURNS integer[]
    LANGUAGE plpgsql
    SET plan_cache_mode TO 'force_generic_plan'
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    AS $$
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
    insert into taskledger.task_steps as s (
      task_id, kind, name, seq, value, state, tries, blamed, message, wake_at, settled_at,
      call_seq, inside, next_calls, namesakes, input_tokens, output_tokens, started_at, thrown_in
    )
    select id, kind, name, seq, content::json, coalesce(how ->> 'state', 'done'),
      (how ->> 'tries')::integer, how ->> 'blamed' is not null, how ->> 'message',
      now() + taskledger._ms(coalesce((how ->> 'afterMs')::float8, case when how ? 'backoffMs' then
        taskledger._backoff_ms((how ->> 'backoffMs')::float8, (how ->> 'tries')::integer - 1) end)),
      now(), (how ->> 'callSeq')::integer, how ->> 'inside',
      case when how ? 'nextCalls' then array(select jsonb_array_elements_text(how -> 'nextCalls')) end,
      case when how ? 'namesakes' then array(select jsonb_array_elements_text(how -> 'namesakes')) end,
      (how ->> 'inputTokens')::bigint, (how ->> 'outputTokens')::bigint,
      now() - taskledger._ms((how ->> 'startedMsAgo')::float8),
      case when how ? 'thrown' then (select t.runs from taskledger.tasks t where t.id = held.id) end
    from held
    on conflict (task_id, kind, name) do update
    -- After an outage a worker resends a value with no seq, though its first write may have
    -- committed.
    set seq = case s.kind when 'step' then coalesce(excluded.seq, s.seq) else excluded.seq end,
      state = excluded.state, blamed = excluded.blamed,
      tries = coalesce(excluded.tries, s.tries), message = coalesce(excluded.message, s.message),
      wake_at = excluded.wake_at, inside = excluded.inside,
      call_seq = case when excluded.state <> 'again' then coalesce(excluded.call_seq, s.call_seq) end,
      next_calls = excluded.next_calls, namesakes = excluded.namesakes,
      thrown_in = coalesce(excluded.thrown_in, s.thrown_in),
      later_tries = case when s.kind = 'failure'
          and excluded.started_at > coalesce(s.later_tries[cardinality(s.later_tries)], s.created_at)
        then s.later_tries[cardinality(s.later_tries) - 97:] || array[excluded.started_at, now()]
        else s.later_tries end,
      optional = s.optional and s.state = 'done' and s.seq is not distinct from excluded.seq,
      value = case s.kind when 'failure' then coalesce(excluded.value, s.value) else s.value end
  )
  select coalesce(array_agg(n), '{}') into saved from held;
  if 'began' = any (kinds) then
    update taskledger.tasks t set has_undo = true
    where t.has_undo is null
      and t.id = any (array(select ids[n] from unnest(saved) as n where kinds[n] = 'began'));
  end if;
  return saved;
end $$;

COMMENT ON FUNCTION taskledger._write_journals(worker_id text, ids uuid[], tokens integer[], kinds text[], names text[], seqs integer[], contents text[], failures text[]) IS 'Internal: stores steps and failures, with their places in the order.';

CREATE FUNCTION taskledger._write_logs(ids uuid[], lines json) RETURNS uuid[]
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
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

COMMENT ON FUNCTION taskledger._write_logs(ids uuid[], lines json) IS 'Internal: stores a batch of log lines.';

CREATE FUNCTION taskledger.cancel(id uuid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  -- Cancelling everything that runs must not stop an undo, which may be a customer's refund.
  if task.undo_of is not null and task.finished_at is null then
    raise exception 'Task % undoes the task %, and cannot be cancelled. To give it up, an operator can fail it.',
      id, task.undo_of using errcode = 'TL409';
  end if;
  return taskledger._end_task(id, 'cancelled', 'The task was cancelled');
end $$;

COMMENT ON FUNCTION taskledger.cancel(id uuid) IS 'Cancels a task, and aborts its handler. Returns false if it had already finished. An undo is refused.';

CREATE FUNCTION taskledger.complete(id uuid, result json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  if not taskledger._is_result(result) then
    raise exception 'A result is a string, a number, or an object with a "content" array of typed blocks'
      using errcode = 'TL400';
  end if;
  return taskledger._end_task(id, 'completed', null, result);
end $$;

COMMENT ON FUNCTION taskledger.complete(id uuid, result json) IS 'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

CREATE FUNCTION taskledger.complete(id uuid, result jsonb) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.complete(id, (result)::json);

COMMENT ON FUNCTION taskledger.complete(id uuid, result jsonb) IS 'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

CREATE FUNCTION taskledger.complete(id uuid, result numeric) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.complete(id, to_json(result));

COMMENT ON FUNCTION taskledger.complete(id uuid, result numeric) IS 'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

CREATE FUNCTION taskledger.complete(id uuid, result text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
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

COMMENT ON FUNCTION taskledger.complete(id uuid, result text) IS 'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

CREATE FUNCTION taskledger.fail(id uuid, message text) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger._end_task(id, 'failed'::text, message);

COMMENT ON FUNCTION taskledger.fail(id uuid, message text) IS 'Fails a task with a message. Returns false if it had already finished.';

CREATE FUNCTION taskledger.history(id uuid) RETURNS TABLE(at timestamp with time zone, event text, status text, attempt integer, actor text, db_user text, message text, detail json)
    LANGUAGE sql STABLE
    AS $$
  select e.at, e.event, e.status, e.attempt, e.actor, e.db_user, e.message, e.detail
  from taskledger.task_events e
  where e.task_id = history.id
  order by e.id
$$;

COMMENT ON FUNCTION taskledger.history(id uuid) IS 'A task''s events in order, even after the task is removed.';

CREATE FUNCTION taskledger.left_behind() RETURNS TABLE(worker text, task_id uuid, tool text, fate text)
    LANGUAGE sql STABLE ROWS 100
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
  with gone as materialized (
    select w.id, w.alive_until - taskledger._ms(w.lease_ms) as seen_at, w.alive_until
    from taskledger.workers w where w.alive_until <= now()
  ),
  loss as materialized (
    select e.id, e.task_id, e.at from taskledger.task_events e
    where e.at >= (select min(seen_at) from gone) and (e.event = 'lease_lapsed'
      or (e.event = 'cancelled' and e.attempt > 0)
      -- Nearly all of these are a worker's own, and are ruled out without a look at their tasks.
      or (e.event in ('completed', 'failed') and e.actor not in (select id from taskledger.workers)
        and exists (select from gone where e.at between seen_at and alive_until + interval '1 minute')))
  ),
  abandoned (worker, task_id, claimed_since) as (
    select t.worker, t.id, false from taskledger.tasks t
    where t.worker is not null and t.worker in (select id from gone)
    union all
    select gone.id, loss.task_id, claims.latest > loss.id
    from loss
    cross join lateral (
      select max(e.id) filter (where is_claim) as latest,
        (array_agg(case when is_claim then e.actor end order by e.id desc) filter (where e.id < loss.id))[1] as holder
      from taskledger.task_events e, lateral (select e.event in ('started', 'resumed')) as kind (is_claim)
      where e.task_id = loss.task_id
        and (is_claim or e.event in ('waiting', 'released', 'diverged', 'retrying', 'lease_lapsed'))
    ) as claims
    join gone on gone.id = claims.holder and loss.at >= gone.seen_at
  )
  select distinct on (a.worker, a.task_id) a.worker, t.id, t.tool,
    case
      when t.worker = a.worker then 'held'
      when t.status = 'failed' or t.is_error then 'failed'
      when t.status = 'completed' then 'succeeded'
      when t.status = 'cancelled' then 'cancelled'
      when a.claimed_since then 'taken over'
      else 'queued'
    end
  from abandoned a
  cross join lateral (select * from taskledger.tasks where id = a.task_id offset 0) as t
$$;

COMMENT ON FUNCTION taskledger.left_behind() IS 'The tasks that each dead worker held when it was last seen. Their fate is held (the lease has yet to be recovered), queued, taken over (and unfinished), succeeded, failed or cancelled.';

CREATE FUNCTION taskledger.pause(tool text DEFAULT NULL::text, schedule text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN (taskledger._set_paused(tool, schedule, true)).changed;

COMMENT ON FUNCTION taskledger.pause(tool text, schedule text) IS 'Pauses the tool of this name, or else the schedule. Running attempts finish. Returns false if it was paused already.';

CREATE FUNCTION taskledger.proceed(id uuid) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  if task.finished_at is not null and taskledger._is_open_undo(task) then
    update taskledger.tasks t set undo_closed = true where t.id = task.id;
    return true;
  elsif task.waiting_for is distinct from 'diverged' then
    return false;
  end if;
  update taskledger.task_steps s set optional = true
  where s.task_id = id and (s.call_seq is not null or (s.seq is not null and s.state <> 'again'))
    -- If the handler went on while parked (`strayed`), no entry was skipped.
    and not (select d.strayed from taskledger.divergences d where d.task_id = id);
  -- An undo goes on without the functions that it cannot find, and reports them.
  update taskledger.task_steps s set optional = true from taskledger.tasks t
  where t.id = proceed.id and s.task_id = t.undo_of and s.kind = 'began';
  perform taskledger._end_divergence(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  return true;
end $$;

COMMENT ON FUNCTION taskledger.proceed(id uuid) IS 'Lets a diverged task go on in the present code. New steps then run, even where the task had already been. It also gives up an undo that has failed. Returns false for any other task.';

CREATE FUNCTION taskledger.prune(before timestamp with time zone, batch_size integer DEFAULT 10000) RETURNS integer
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
declare
  removed bigint[];
begin
  if before > clock_timestamp() then
    raise exception 'Cannot prune before %, which is in the future. Give a time in the past.', before
      using errcode = 'TL400';
  end if;
  perform pg_advisory_xact_lock(taskledger._history_lock());
  removed := array(
    select e.id from taskledger.task_events e
    where e.at < before
      and e.event not in ('pruned', 'erased')
      and not exists (
        select from taskledger.tasks t where t.id = e.task_id and t.finished_at is null)
    order by e.id
    limit batch_size);
  if cardinality(removed) = 0 then
    return 0;
  end if;

  perform set_config('taskledger.pruning', 'on', true);
  delete from taskledger.task_events where id = any (removed);
  perform set_config('taskledger.pruning', '', true);
  perform taskledger._destroy_salts(removed || array(select -id from unnest(removed) as id));
  insert into taskledger.ledger as l (pruned_through) values (removed[cardinality(removed)])
  on conflict (id) do update set pruned_through = greatest(l.pruned_through, excluded.pruned_through);

  insert into taskledger.task_events (event, actor, message, detail)
  values ('pruned', taskledger._actor(), format('%s events from before %s', cardinality(removed), before),
    json_build_object(
      'before', before, 'removed', cardinality(removed), 'through', removed[cardinality(removed)]));
  return cardinality(removed);
end $$;

COMMENT ON FUNCTION taskledger.prune(before timestamp with time zone, batch_size integer) IS 'Removes one batch of events from before a time in the past, except those of unfinished tasks, and records that. Returns how many.';

CREATE FUNCTION taskledger.read_file(id uuid, name text) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN (SELECT taskledger._read_bytes(f.content_id, (0)::bigint, (f.size)::integer) AS _read_bytes FROM taskledger.task_files f WHERE ((f.task_id = read_file.id) AND (f.name = read_file.name) AND (f.whole OR (f.name = 'output'::text))));

COMMENT ON FUNCTION taskledger.read_file(id uuid, name text) IS 'The bytes of a task''s file, or of its "output" so far. Null if it has no such file, or only a part.';

CREATE FUNCTION taskledger.retry(id uuid) RETURNS uuid
    LANGUAGE sql
    RETURN taskledger._retry(id, false, false, NULL::text);

COMMENT ON FUNCTION taskledger.retry(id uuid) IS 'Starts a new task like a finished one, and returns its id.';

CREATE FUNCTION taskledger.retry(id uuid, resume boolean) RETURNS uuid
    LANGUAGE sql
    RETURN taskledger._retry(id, resume, resume, NULL::text);

COMMENT ON FUNCTION taskledger.retry(id uuid, resume boolean) IS 'With resume => true, the new task keeps the stored steps, answers and finished children, and runs again what ended the task. Resuming twice returns the same task. It is refused if other calls followed the failure.';

CREATE FUNCTION taskledger.retry(id uuid, resume boolean, from_step text) RETURNS uuid
    LANGUAGE sql
    RETURN taskledger._retry(id, resume, resume, from_step);

COMMENT ON FUNCTION taskledger.retry(id uuid, resume boolean, from_step text) IS 'Resumes with what was stored before the step or wait named, and runs that and all after it again.';

CREATE FUNCTION taskledger.run_schedule(name text) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
declare
  schedule taskledger.schedules;
  due_at timestamptz;
  task_id uuid;
begin
  select * into schedule from taskledger.schedules s where s.name = run_schedule.name
  for no key update;
  if not found then
    raise exception 'There is no schedule named %', to_json(name) using errcode = 'TL404';
  end if;
  if taskledger._is_held_up(schedule) then
    raise exception 'Its last run, task %, has not finished. Wait for it, or cancel it.',
      schedule.last_task_id using errcode = 'TL409';
  end if;
  due_at := clock_timestamp();
  task_id := taskledger._submit_in_transaction(taskledger._run_request(schedule, due_at));
  update taskledger.schedules s set last_at = due_at, last_task_id = task_id, skipped_at = null
  where s.name = schedule.name;
  return task_id;
end $$;

COMMENT ON FUNCTION taskledger.run_schedule(name text) IS 'Starts a schedule''s task now, even if the schedule is paused, and returns its id. Its next time stays.';

CREATE FUNCTION taskledger.send(id uuid, value json, idempotency_key text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
declare
  tool record;
  cause text;
begin
  select o.name, o.message_schema into tool
  from taskledger.tasks t join taskledger.tools o on o.name = t.tool
  where t.id = send.id and t.finished_at is null;
  if tool.message_schema is not null then
    cause := taskledger._misfit(
      taskledger.readable(tool.message_schema), taskledger.readable(coalesce(value, 'null')), 'message');
  end if;
  if cause is not null then
    raise exception 'Invalid message for %: %', tool.name, cause using errcode = 'TL400';
  end if;
  return taskledger._enqueue_message(id, value, idempotency_key);
end $$;

COMMENT ON FUNCTION taskledger.send(id uuid, value json, idempotency_key text) IS 'Puts a JSON value in the task''s inbox, for ctx.receive. It is refused when the task has finished, when its inbox is full, or when its types or fields do not fit the tool''s schema. The worker checks the rest of the schema. A repeat of an idempotency_key returns false.';

CREATE FUNCTION taskledger.send(id uuid, value jsonb, idempotency_key text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.send(id, (value)::json, idempotency_key);

COMMENT ON FUNCTION taskledger.send(id uuid, value jsonb, idempotency_key text) IS 'The same, for jsonb.';

CREATE FUNCTION taskledger.send(id uuid, value text, idempotency_key text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.send(id, (value)::json, idempotency_key);

COMMENT ON FUNCTION taskledger.send(id uuid, value text, idempotency_key text) IS 'The same, for JSON as text.';

CREATE FUNCTION taskledger.signal(id uuid, name text, value json) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  value := coalesce(value, 'null');
  if (taskledger._lock_task(id)).finished_at is not null then
    return false;
  elsif taskledger._take_key(id, name) then
    -- A signal by key was sent first, and no worker had delivered it yet.
    perform taskledger._wake(id), taskledger._hint('queued'), taskledger._hint('changed', id);
    return false;
  elsif taskledger._end_wait(id, 'signal', name, value) then
    return true;
  end if;
  -- A signal that comes before its wait is kept.
  insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
  values (id, 'signal', name, 'done', value, now(), taskledger._actor())
  on conflict do nothing;
  return found;
end $$;

COMMENT ON FUNCTION taskledger.signal(id uuid, name text, value json) IS 'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

CREATE FUNCTION taskledger.signal(id uuid, name text, value jsonb) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.signal(id, name, (value)::json);

COMMENT ON FUNCTION taskledger.signal(id uuid, name text, value jsonb) IS 'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

CREATE FUNCTION taskledger.signal(id uuid, name text, value text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.signal(id, name, (value)::json);

COMMENT ON FUNCTION taskledger.signal(id uuid, name text, value text) IS 'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

CREATE FUNCTION taskledger.signal_key(key text, value json) RETURNS boolean
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET jit TO 'off'
    AS $$
declare
  sent timestamptz := clock_timestamp();
  expires timestamptz := sent + interval '168 hours';
begin
  if key is null or length(key) not between 1 and 255 then
    raise exception 'A signal''s key must have 1 to 255 characters, and this one %',
      coalesce('has ' || length(key), 'is null') using errcode = 'TL400';
  end if;
  value := coalesce(value, 'null');

  -- Not `on conflict do update`, which would lock the row for a repeat too.
  loop
    insert into taskledger.signal_keys (key, value, sent_at, expires_at, sent_by)
    values (key, value, sent, expires, taskledger._actor())
    on conflict do nothing;
    exit when found;
    delete from taskledger.signal_keys k
    where k.key = signal_key.key and k.expires_at <= sent
      and not exists (select from taskledger._due_waits(k.key));
    if exists (select from taskledger.signal_keys k where k.key = signal_key.key) then
      return false;
    end if;
  end loop;

  insert into taskledger.key_checks (key, awaited)
  values (key, exists (
    select from taskledger.task_steps s where s.key = signal_key.key and s.state = 'waiting'));
  perform taskledger._hint('signalled');
  return true;
end $$;

COMMENT ON FUNCTION taskledger.signal_key(key text, value json) IS 'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

CREATE FUNCTION taskledger.signal_key(key text, value jsonb) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.signal_key(key, (value)::json);

COMMENT ON FUNCTION taskledger.signal_key(key text, value jsonb) IS 'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

CREATE FUNCTION taskledger.signal_key(key text, value text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN taskledger.signal_key(key, (value)::json);

COMMENT ON FUNCTION taskledger.signal_key(key text, value text) IS 'Gives a JSON value to every waitFor with that key, now or within seven days. Returns false if the key has a value already.';

CREATE FUNCTION taskledger.submit(tool text, arguments text DEFAULT '{}'::text, owner text DEFAULT 'local'::text, idempotency_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT NULL::integer, scopes text[] DEFAULT '{}'::text[]) RETURNS uuid
    LANGUAGE plpgsql
    AS $$
begin
  return taskledger._submit_in_transaction(json_build_object(
    'tool', tool, 'arguments', arguments, 'owner', owner, 'idempotencyKey', idempotency_key,
    'runAt', run_at, 'priority', priority, 'scopes', scopes));
end $$;

COMMENT ON FUNCTION taskledger.submit(tool text, arguments text, owner text, idempotency_key text, run_at timestamp with time zone, priority integer, scopes text[]) IS 'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

CREATE FUNCTION taskledger.submit(tool text, arguments json, owner text DEFAULT 'local'::text, idempotency_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT NULL::integer, scopes text[] DEFAULT '{}'::text[]) RETURNS uuid
    LANGUAGE sql
    RETURN taskledger.submit(tool, (arguments)::text, owner, idempotency_key, run_at, priority, scopes);

COMMENT ON FUNCTION taskledger.submit(tool text, arguments json, owner text, idempotency_key text, run_at timestamp with time zone, priority integer, scopes text[]) IS 'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

CREATE FUNCTION taskledger.submit(tool text, arguments jsonb, owner text DEFAULT 'local'::text, idempotency_key text DEFAULT NULL::text, run_at timestamp with time zone DEFAULT NULL::timestamp with time zone, priority integer DEFAULT NULL::integer, scopes text[] DEFAULT '{}'::text[]) RETURNS uuid
    LANGUAGE sql
    RETURN taskledger.submit(tool, (arguments)::text, owner, idempotency_key, run_at, priority, scopes);

COMMENT ON FUNCTION taskledger.submit(tool text, arguments jsonb, owner text, idempotency_key text, run_at timestamp with time zone, priority integer, scopes text[]) IS 'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task, and a unique tool the equal one that is unfinished.';

CREATE FUNCTION taskledger.tree(id uuid) RETURNS TABLE(level integer, id uuid, parent_id uuid, step text, index integer, tool text, status text, status_message text)
    LANGUAGE sql STABLE
    SET jit TO 'off'
    SET enable_seqscan TO 'off'
    AS $$
  with recursive node as (
    select 0 as level, t.id, t.parent_id, t.parent_step, t.parent_index, t.tool, t.status,
      t.status_message, '{}'::bigint[] as path
    from taskledger.tasks t where t.id = tree.id
    union all
    select node.level + 1, c.id, c.parent_id, c.parent_step, c.parent_index, c.tool, c.status,
      c.status_message, node.path || c.place
    from node cross join lateral (
      select *, row_number() over (order by created_at, parent_step, parent_index) as place
      from taskledger.tasks where parent_id = node.id
    ) as c
  )
  select level, id, parent_id, parent_step, parent_index, tool, status, status_message
  from node order by path
$$;

COMMENT ON FUNCTION taskledger.tree(id uuid) IS 'A task and its descendants, each after its parent, with its level below the task.';

CREATE FUNCTION taskledger.unpause(tool text DEFAULT NULL::text, schedule text DEFAULT NULL::text) RETURNS boolean
    LANGUAGE sql
    RETURN (taskledger._set_paused(tool, schedule, false)).changed;

COMMENT ON FUNCTION taskledger.unpause(tool text, schedule text) IS 'Ends the pause of the tool of this name, or else of the schedule. Returns false if it was not paused.';

CREATE FUNCTION taskledger.unschedule(name text) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
begin
  perform taskledger._lock_undeclared(name);
  delete from taskledger.schedules s where s.name = unschedule.name;
  return found;
end $$;

COMMENT ON FUNCTION taskledger.unschedule(name text) IS 'Removes a schedule, and leaves its tasks. Returns false if there is none of that name.';

CREATE TABLE taskledger.rule_versions (
    version integer NOT NULL,
    servers json NOT NULL,
    file text NOT NULL,
    saved_at timestamp with time zone NOT NULL,
    since timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE taskledger.rule_versions IS 'Each version of the rules for other MCP servers. The highest is in force, and the view rules shows it.';

COMMENT ON COLUMN taskledger.rule_versions.version IS 'Counts from 1.';

COMMENT ON COLUMN taskledger.rule_versions.servers IS 'A list of the entries, each with its name and rules.';

COMMENT ON COLUMN taskledger.rule_versions.file IS 'The host and path of the file that it came from.';

COMMENT ON COLUMN taskledger.rule_versions.saved_at IS 'When that file was saved, by its own account.';

COMMENT ON COLUMN taskledger.rule_versions.since IS 'When it came into force.';

CREATE VIEW taskledger._server_rules AS
 SELECT (entry.value ->> 'name'::text) AS server,
    (entry.value ->> 'prefix'::text) AS prefix,
    entry.value AS entry,
    v.version,
    v.since
   FROM ( SELECT rule_versions.version,
            rule_versions.servers,
            rule_versions.file,
            rule_versions.saved_at,
            rule_versions.since
           FROM taskledger.rule_versions
          ORDER BY rule_versions.version DESC
         LIMIT 1) v,
    LATERAL json_array_elements(v.servers) entry(value);

COMMENT ON VIEW taskledger._server_rules IS 'Internal: the entries of the rules in force.';

COMMENT ON COLUMN taskledger._server_rules.server IS 'The name of the entry.';

COMMENT ON COLUMN taskledger._server_rules.prefix IS 'What the names of its tools begin with.';

COMMENT ON COLUMN taskledger._server_rules.entry IS 'All its rules.';

COMMENT ON COLUMN taskledger._server_rules.version IS 'The version in force.';

COMMENT ON COLUMN taskledger._server_rules.since IS 'When that came into force.';

CREATE TABLE taskledger.servers (
    process text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    message text,
    stderr text NOT NULL,
    tools integer NOT NULL,
    restarts integer NOT NULL,
    since timestamp with time zone NOT NULL,
    alive_until timestamp with time zone NOT NULL,
    owners integer DEFAULT 0 NOT NULL
);

COMMENT ON TABLE taskledger.servers IS 'The other MCP servers (--servers), as each process that uses them sees them.';

COMMENT ON COLUMN taskledger.servers.process IS 'Its host, its process id and a random part.';

COMMENT ON COLUMN taskledger.servers.name IS 'The name of the entry in the file.';

COMMENT ON COLUMN taskledger.servers.state IS 'starting, up, unresponsive, down, on demand if it answers only those who have connected, or skipped for an entry that points at taskledger itself.';

COMMENT ON COLUMN taskledger.servers.message IS 'Why it is not up.';

COMMENT ON COLUMN taskledger.servers.stderr IS 'The end of its standard error and of its stray standard output, without secrets.';

COMMENT ON COLUMN taskledger.servers.tools IS 'How many of its tools are served.';

COMMENT ON COLUMN taskledger.servers.restarts IS 'How often it was started or connected to again.';

COMMENT ON COLUMN taskledger.servers.since IS 'When it came into this state.';

COMMENT ON COLUMN taskledger.servers.alive_until IS 'The row counts as current until then.';

COMMENT ON COLUMN taskledger.servers.owners IS 'How many owners have a process or session of it.';

CREATE VIEW taskledger._awaited_servers AS
 SELECT r.server,
    r.prefix
   FROM (taskledger._server_rules r
     JOIN taskledger.servers s ON ((s.name = r.server)))
  WHERE (s.alive_until > now())
  GROUP BY r.server, r.prefix
 HAVING every(((s.state <> ALL (ARRAY['skipped'::text, 'on demand'::text])) AND ((s.state <> 'up'::text) OR (s.message IS NOT NULL))));

COMMENT ON VIEW taskledger._awaited_servers IS 'Internal: the servers that are not up, or are held back, and so have not said which tools they have.';

COMMENT ON COLUMN taskledger._awaited_servers.server IS 'The name of the entry.';

COMMENT ON COLUMN taskledger._awaited_servers.prefix IS 'What the names of its tools begin with.';

CREATE TABLE taskledger.task_events (
    id bigint NOT NULL,
    task_id uuid,
    at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    event text NOT NULL,
    status text,
    attempt integer,
    tool text,
    owner text,
    actor text NOT NULL,
    db_user text DEFAULT SESSION_USER NOT NULL,
    message text,
    detail json,
    source_ids uuid[]
);

COMMENT ON TABLE taskledger.task_events IS 'The history. Triggers write it, it outlives the tasks, and only taskledger.prune() removes any.';

COMMENT ON COLUMN taskledger.task_events.id IS 'The order of the events of one task.';

COMMENT ON COLUMN taskledger.task_events.task_id IS 'The task. Null on the event of a prune, a pause, a schedule, or a change of the retention or the rules.';

COMMENT ON COLUMN taskledger.task_events.at IS 'When it happened.';

COMMENT ON COLUMN taskledger.task_events.event IS 'created, joined, started, resumed, waiting, woken, released, diverged, proceeded, retrying, lease_lapsed, status_changed, completed, failed, cancelled, expired, removed, updated, edited, step_began, step_saved, step_ended_late, step_failed, step_kept, patched, withdrawn, message_sent, received, message_unreceived, step_edited, step_removed, asked, answered, signalled, timed_out, paused, unpaused, scheduled, unscheduled, skipped, retention_changed, rules_changed, pruned or erased.';

COMMENT ON COLUMN taskledger.task_events.status IS 'The task''s status after the event.';

COMMENT ON COLUMN taskledger.task_events.attempt IS 'The task''s attempt at the time.';

COMMENT ON COLUMN taskledger.task_events.tool IS 'The task''s tool.';

COMMENT ON COLUMN taskledger.task_events.owner IS 'The task''s owner.';

COMMENT ON COLUMN taskledger.task_events.actor IS 'Who did it, by their own account: an owner, a worker, an operator, the sweeper, or "sql". The setting taskledger.actor gives it.';

COMMENT ON COLUMN taskledger.task_events.db_user IS 'The role that was logged in, as Postgres knows it.';

COMMENT ON COLUMN taskledger.task_events.message IS 'The cause, the status message or the name of the step.';

COMMENT ON COLUMN taskledger.task_events.detail IS 'The question, the answer, or what an edit changed.';

COMMENT ON COLUMN taskledger.task_events.source_ids IS 'On "created", the tasks whose data this one was given: its parent, the task that it retries, and the one whose failure or event it is for. Erasure follows them. The sealed message names the same tasks.';

CREATE VIEW taskledger._recent_outcomes AS
 SELECT e.tool,
    e.at,
        CASE
            WHEN (e.event = 'failed'::text) THEN 'failed'::text
            WHEN ((e.message IS NOT NULL) AND taskledger._ended_in_error(e.task_id)) THEN 'error result'::text
            ELSE 'succeeded'::text
        END AS outcome,
    e.message,
    e.task_id
   FROM taskledger.task_events e
  WHERE ((e.at >= taskledger._recent_since()) AND (e.event = ANY (ARRAY['completed'::text, 'failed'::text])) AND ((e.at >= (taskledger._recent_since() + '00:01:00'::interval)) OR (NOT taskledger._finished_before(e.task_id, taskledger._recent_since()))) AND ((e.event = 'completed'::text) OR (NOT taskledger._was_refused(e.task_id))));

COMMENT ON VIEW taskledger._recent_outcomes IS 'Internal: the tasks that completed or failed in the last hour, without the refused calls.';

COMMENT ON COLUMN taskledger._recent_outcomes.tool IS 'The name of the tool.';

COMMENT ON COLUMN taskledger._recent_outcomes.at IS 'When the task ended.';

COMMENT ON COLUMN taskledger._recent_outcomes.outcome IS 'succeeded, error result or failed.';

COMMENT ON COLUMN taskledger._recent_outcomes.message IS 'Its status message.';

COMMENT ON COLUMN taskledger._recent_outcomes.task_id IS 'The task, which may have been removed.';

CREATE VIEW taskledger._stuck_undos AS
 SELECT t.id,
    t.tool
   FROM taskledger.tasks t
  WHERE (taskledger._is_open_undo(t.*) AND ((t.finished_at IS NOT NULL) OR (t.created_at < (now() -
        CASE t.waiting_for
            WHEN 'earlier'::text THEN '00:01:00'::interval
            ELSE '01:00:00'::interval
        END))));

COMMENT ON VIEW taskledger._stuck_undos IS 'Internal: the undos that need an operator, however long ago they stopped.';

COMMENT ON COLUMN taskledger._stuck_undos.id IS 'The undo.';

COMMENT ON COLUMN taskledger._stuck_undos.tool IS 'The name of the tool.';

CREATE TABLE taskledger.api_keys (
    id text NOT NULL,
    hash text NOT NULL,
    owner text NOT NULL,
    scopes text[] DEFAULT '{}'::text[] NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    revoked_at timestamp with time zone
);

COMMENT ON TABLE taskledger.api_keys IS 'API keys. A key itself is never stored.';

COMMENT ON COLUMN taskledger.api_keys.id IS 'The public part of the key.';

COMMENT ON COLUMN taskledger.api_keys.hash IS 'The SHA-256 of the whole key.';

COMMENT ON COLUMN taskledger.api_keys.owner IS 'Whose tasks it reaches.';

COMMENT ON COLUMN taskledger.api_keys.scopes IS 'What it may do.';

COMMENT ON COLUMN taskledger.api_keys.created_at IS 'When it was made.';

COMMENT ON COLUMN taskledger.api_keys.expires_at IS 'When it stops working. Null is never.';

COMMENT ON COLUMN taskledger.api_keys.revoked_at IS 'When it was revoked.';

CREATE TABLE taskledger.task_steps (
    task_id uuid NOT NULL,
    kind text NOT NULL,
    name text NOT NULL,
    state text NOT NULL,
    message text,
    request json,
    value json,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    wake_at timestamp with time zone,
    settled_at timestamp with time zone,
    seq integer,
    tries integer,
    blamed boolean DEFAULT false NOT NULL,
    settled_by text,
    approvers text,
    root_id uuid,
    children_left integer,
    call_seq integer,
    optional boolean DEFAULT false NOT NULL,
    inside text,
    next_calls text[],
    namesakes text[],
    key text,
    keyed_at timestamp with time zone,
    input_tokens bigint,
    output_tokens bigint,
    started_at timestamp with time zone,
    later_tries timestamp with time zone[],
    thrown_in integer,
    CONSTRAINT kind_is_known CHECK ((kind = ANY (ARRAY['step'::text, 'failure'::text, 'sleep'::text, 'signal'::text, 'question'::text, 'message'::text, 'children'::text, 'patch'::text, 'defaults'::text, 'late'::text, 'repeat'::text, 'began'::text, 'final'::text, 'unheard'::text, 'tail'::text]))),
    CONSTRAINT state_is_known CHECK ((state = ANY (ARRAY['waiting'::text, 'done'::text, 'timed_out'::text, 'again'::text])))
);

COMMENT ON TABLE taskledger.task_steps IS 'What a replay reads: a task''s stored steps, failures and waits.';

COMMENT ON COLUMN taskledger.task_steps.task_id IS 'The task. Its steps are removed with it.';

COMMENT ON COLUMN taskledger.task_steps.kind IS 'step, failure (of a step), sleep, signal, question, message, children, or patch (a ctx.patched that was true). The others are bookkeeping: the defaults of the arguments; late, for a call that followed an await outside a step; repeat, for a step that gets a new idempotency key; began, for a call that has an undo; unheard, for a message that a receive took and the handler did not get, or the key of a wait that was withdrawn; tail, for an outcome after which the handler awaited something outside a step; and final, for one that a resume has kept from a task that succeeded, and that is never undone.';

COMMENT ON COLUMN taskledger.task_steps.name IS 'The name that the handler gave it.';

COMMENT ON COLUMN taskledger.task_steps.state IS 'waiting, done, timed_out, or again: a failure whose step is to run again.';

COMMENT ON COLUMN taskledger.task_steps.message IS 'What the status message says while it waits.';

COMMENT ON COLUMN taskledger.task_steps.request IS 'The message and schema of a question.';

COMMENT ON COLUMN taskledger.task_steps.value IS 'The value of a step, signal or message, the answer to a question, the small result of a ctx.call, or the error of a failure.';

COMMENT ON COLUMN taskledger.task_steps.created_at IS 'When it was first recorded.';

COMMENT ON COLUMN taskledger.task_steps.wake_at IS 'When a sleep ends or a wait times out.';

COMMENT ON COLUMN taskledger.task_steps.settled_at IS 'When it stopped waiting.';

COMMENT ON COLUMN taskledger.task_steps.seq IS 'Its place in the order in which the handler saw things settle. Null until it has seen it.';

COMMENT ON COLUMN taskledger.task_steps.tries IS 'On a failure, how many tries of its own retry budget the step has used.';

COMMENT ON COLUMN taskledger.task_steps.blamed IS 'The task ended on this failure. A resume runs it again, unless other calls followed it.';

COMMENT ON COLUMN taskledger.task_steps.settled_by IS 'Who answered the question, or sent the signal.';

COMMENT ON COLUMN taskledger.task_steps.approvers IS 'The scope that whoever answers the question needs.';

COMMENT ON COLUMN taskledger.task_steps.root_id IS 'On a child''s question, the task whose client is asked.';

COMMENT ON COLUMN taskledger.task_steps.children_left IS 'How many of its children have not finished.';

COMMENT ON COLUMN taskledger.task_steps.call_seq IS 'The seq that the next outcome had when the handler made the call. Null if that is its own seq, or if no run has called it, as for an early signal.';

COMMENT ON COLUMN taskledger.task_steps.optional IS 'A replay need not call it: an operator has let the task proceed, or an earlier release stored it without its order.';

COMMENT ON COLUMN taskledger.task_steps.inside IS 'The step whose function ran this one.';

COMMENT ON COLUMN taskledger.task_steps.next_calls IS 'The first calls that the handler made after it had got this failure.';

COMMENT ON COLUMN taskledger.task_steps.namesakes IS 'The classes that the handler tested this failure against, and that only share a name with its own.';

COMMENT ON COLUMN taskledger.task_steps.key IS 'The key that a ctx.waitFor gave. A signal sent with that key ends the wait.';

COMMENT ON COLUMN taskledger.task_steps.keyed_at IS 'When the wait for that key began. It does not get a signal that had expired by then.';

COMMENT ON COLUMN taskledger.task_steps.input_tokens IS 'For an agent''s model call, the tokens of its prompt. A resume does not copy them, so each is counted once.';

COMMENT ON COLUMN taskledger.task_steps.output_tokens IS 'For an agent''s model call, the tokens of its reply.';

COMMENT ON COLUMN taskledger.task_steps.started_at IS 'When the try began that ended at created_at. Null for a wait, and for a step that took under a millisecond. A transaction began at settled_at.';

COMMENT ON COLUMN taskledger.task_steps.later_tries IS 'On a failure, the start and the end of each further try that failed, for the latest 50.';

COMMENT ON COLUMN taskledger.task_steps.thrown_in IS 'The latest of the task''s runs whose handler threw this failure, or an error that it caused.';

CREATE VIEW taskledger.approvals AS
 SELECT s.task_id,
    s.root_id,
    s.name,
    s.approvers,
    s.message,
    t.tool,
    t.owner,
    s.created_at AS asked_at,
    s.wake_at AS closes_at,
    s.request,
    t.parent_step,
    t.parent_index
   FROM (taskledger.task_steps s
     JOIN taskledger.tasks t ON ((t.id = s.task_id)))
  WHERE ((s.approvers IS NOT NULL) AND (s.state = 'waiting'::text) AND ((s.wake_at IS NULL) OR (s.wake_at > now())) AND (t.finished_at IS NULL));

COMMENT ON VIEW taskledger.approvals IS 'The open questions that wait for an approver.';

COMMENT ON COLUMN taskledger.approvals.task_id IS 'The task that asks.';

COMMENT ON COLUMN taskledger.approvals.root_id IS 'For a child''s question, the task that the client waits for.';

COMMENT ON COLUMN taskledger.approvals.name IS 'The name given to ctx.elicit.';

COMMENT ON COLUMN taskledger.approvals.approvers IS 'The scope of those who may answer.';

COMMENT ON COLUMN taskledger.approvals.message IS 'The question.';

COMMENT ON COLUMN taskledger.approvals.tool IS 'The task''s tool.';

COMMENT ON COLUMN taskledger.approvals.owner IS 'The task''s owner, who may not answer. Nor may those in tasks.started_by.';

COMMENT ON COLUMN taskledger.approvals.asked_at IS 'When it was asked.';

COMMENT ON COLUMN taskledger.approvals.closes_at IS 'When it times out, if it does.';

COMMENT ON COLUMN taskledger.approvals.request IS 'The question with its form, and the arguments of a call to another server.';

COMMENT ON COLUMN taskledger.approvals.parent_step IS 'For a child, its name in its parent.';

COMMENT ON COLUMN taskledger.approvals.parent_index IS 'For a child, its place in a map.';

CREATE TABLE taskledger.awaited_tools (
    name text NOT NULL
);

COMMENT ON TABLE taskledger.awaited_tools IS 'Internal: unknown tools that children wait for, since a server that is not up may have them.';

COMMENT ON COLUMN taskledger.awaited_tools.name IS 'The name that the handler gave.';

CREATE TABLE taskledger.callback_secret (
    id boolean DEFAULT true NOT NULL,
    secret text NOT NULL,
    CONSTRAINT has_one_row CHECK (id)
);

COMMENT ON TABLE taskledger.callback_secret IS 'What the tokens of callback URLs, and the secrets of live cards, are derived from. Whoever reads it can make any task''s URL.';

COMMENT ON COLUMN taskledger.callback_secret.id IS 'Always true, so that there is one row at most.';

COMMENT ON COLUMN taskledger.callback_secret.secret IS 'Random, and made at first use.';

CREATE TABLE taskledger.callbacks (
    hash text NOT NULL,
    task_id uuid NOT NULL,
    name text NOT NULL,
    seed uuid NOT NULL,
    inside text,
    base_url text NOT NULL,
    late_value json
);

COMMENT ON TABLE taskledger.callbacks IS 'The URLs that ctx.callbackUrl has given out. A URL''s token is never stored.';

COMMENT ON COLUMN taskledger.callbacks.hash IS 'The SHA-256 of the token.';

COMMENT ON COLUMN taskledger.callbacks.task_id IS 'The task that it signals. A resume moves it to the new task.';

COMMENT ON COLUMN taskledger.callbacks.name IS 'The name of the signal.';

COMMENT ON COLUMN taskledger.callbacks.seed IS 'The task that made it, from whose id the token is derived.';

COMMENT ON COLUMN taskledger.callbacks.inside IS 'The step whose function first asked for it, if one did.';

COMMENT ON COLUMN taskledger.callbacks.base_url IS 'The server''s address when the URL was first given out, so that every replay gets the same URL.';

COMMENT ON COLUMN taskledger.callbacks.late_value IS 'What was posted after its wait had timed out, or the task had ended. A resume gets it.';

CREATE TABLE taskledger.cancelled_requests (
    request text NOT NULL,
    cancelled_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.cancelled_requests IS 'Requests that 2025 clients have lately cancelled, for the replica that is answering them to find.';

COMMENT ON COLUMN taskledger.cancelled_requests.request IS 'A hash of the owner, the session and the request''s id.';

COMMENT ON COLUMN taskledger.cancelled_requests.cancelled_at IS 'When the cancellation came.';

CREATE TABLE taskledger.child_outcomes (
    task_id uuid NOT NULL,
    child_id uuid NOT NULL,
    index integer NOT NULL,
    name text NOT NULL,
    status text NOT NULL,
    failure text,
    result json,
    call_hash text,
    latest_id uuid,
    origin_id uuid,
    had_journal boolean
);

COMMENT ON TABLE taskledger.child_outcomes IS 'How each awaited child ended. The parent reads this copy, which outlives the child''s TTL.';

COMMENT ON COLUMN taskledger.child_outcomes.task_id IS 'The parent. Its outcomes are removed with it.';

COMMENT ON COLUMN taskledger.child_outcomes.child_id IS 'The child.';

COMMENT ON COLUMN taskledger.child_outcomes.index IS 'Its place in the map, from 0. Negative if a resumed map no longer has its item.';

COMMENT ON COLUMN taskledger.child_outcomes.name IS 'The name of the ctx.call or ctx.map.';

COMMENT ON COLUMN taskledger.child_outcomes.status IS 'The child''s final status.';

COMMENT ON COLUMN taskledger.child_outcomes.failure IS 'Why it did not succeed. Null when it did.';

COMMENT ON COLUMN taskledger.child_outcomes.result IS 'Its tool result.';

COMMENT ON COLUMN taskledger.child_outcomes.call_hash IS 'A hash of its tool and arguments. The outcome is kept only for the same ones.';

COMMENT ON COLUMN taskledger.child_outcomes.latest_id IS 'For a failure: the child, or the task that it has since been resumed or retried as.';

COMMENT ON COLUMN taskledger.child_outcomes.origin_id IS 'For a failure: the task from which its steps'' idempotency keys are made.';

COMMENT ON COLUMN taskledger.child_outcomes.had_journal IS 'For a failure: whether it had stored anything. If so, it can be resumed only while its row exists.';

CREATE TABLE taskledger.withdrawn_questions (
    task_id uuid NOT NULL,
    name text NOT NULL,
    first_name text NOT NULL,
    root_id uuid,
    approvers text,
    at timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.withdrawn_questions IS 'Questions that a handler stopped asking, as after a race. They are no longer in task_steps.';

COMMENT ON COLUMN taskledger.withdrawn_questions.task_id IS 'The task that asked.';

COMMENT ON COLUMN taskledger.withdrawn_questions.name IS 'The question''s name.';

COMMENT ON COLUMN taskledger.withdrawn_questions.first_name IS 'Its name before any answer to it was refused.';

COMMENT ON COLUMN taskledger.withdrawn_questions.root_id IS 'For a child''s question, the task whose client was asked.';

COMMENT ON COLUMN taskledger.withdrawn_questions.approvers IS 'The scope of its approvers, if it had any.';

COMMENT ON COLUMN taskledger.withdrawn_questions.at IS 'When it was withdrawn.';

CREATE VIEW taskledger.closed_questions AS
 SELECT s.task_id,
    s.root_id,
    s.name,
    taskledger._first_name(s.name, s.request) AS first_name,
    s.approvers,
    t.owner,
        CASE s.state
            WHEN 'done'::text THEN 'answered'::text
            ELSE 'timed_out'::text
        END AS outcome,
    s.settled_at AS closed_at,
    s.settled_by AS answered_by,
    s.value AS answer
   FROM (taskledger.task_steps s
     JOIN taskledger.tasks t ON ((t.id = s.task_id)))
  WHERE ((s.kind = 'question'::text) AND (s.state <> 'waiting'::text))
UNION ALL
 SELECT s.task_id,
    s.root_id,
    s.name,
    taskledger._first_name(s.name, s.request) AS first_name,
    s.approvers,
    t.owner,
        CASE
            WHEN (s.wake_at <= COALESCE(t.finished_at, now())) THEN 'timed_out'::text
            ELSE t.status
        END AS outcome,
    LEAST(s.wake_at, t.finished_at) AS closed_at,
    NULL::text AS answered_by,
    NULL::json AS answer
   FROM (taskledger.task_steps s
     JOIN taskledger.tasks t ON ((t.id = s.task_id)))
  WHERE ((s.kind = 'question'::text) AND (s.state = 'waiting'::text) AND ((s.wake_at <= now()) OR (t.finished_at IS NOT NULL)))
UNION ALL
 SELECT w.task_id,
    w.root_id,
    w.name,
    w.first_name,
    w.approvers,
    t.owner,
    'withdrawn'::text AS outcome,
    w.at AS closed_at,
    NULL::text AS answered_by,
    NULL::json AS answer
   FROM (taskledger.withdrawn_questions w
     JOIN taskledger.tasks t ON ((t.id = w.task_id)))
  WHERE (NOT (EXISTS ( SELECT
           FROM taskledger.task_steps s
          WHERE ((s.task_id = w.task_id) AND (s.kind = 'question'::text) AND (s.name = w.name)))));

COMMENT ON VIEW taskledger.closed_questions IS 'The questions that can no longer be answered, and why.';

COMMENT ON COLUMN taskledger.closed_questions.task_id IS 'The task that asked.';

COMMENT ON COLUMN taskledger.closed_questions.root_id IS 'For a child''s question, the task that the client waited for.';

COMMENT ON COLUMN taskledger.closed_questions.name IS 'The question''s name.';

COMMENT ON COLUMN taskledger.closed_questions.first_name IS 'The name given to ctx.elicit. It differs if the question was asked again after a refused answer.';

COMMENT ON COLUMN taskledger.closed_questions.approvers IS 'The scope of its approvers, if it had any.';

COMMENT ON COLUMN taskledger.closed_questions.owner IS 'The task''s owner.';

COMMENT ON COLUMN taskledger.closed_questions.outcome IS 'answered, timed_out, withdrawn by the handler, or the status in which the task ended first.';

COMMENT ON COLUMN taskledger.closed_questions.closed_at IS 'When it closed.';

COMMENT ON COLUMN taskledger.closed_questions.answered_by IS 'Who answered.';

COMMENT ON COLUMN taskledger.closed_questions.answer IS 'The answer''s action and content.';

CREATE VIEW taskledger.common_errors AS
 WITH trouble(tool, kind, message, finished_at) AS (
         SELECT t.tool,
            'backing off'::text AS "?column?",
            taskledger._trouble_of(t.*) AS _trouble_of,
            NULL::timestamp with time zone AS timestamptz
           FROM taskledger.tasks t
          WHERE ((t.wake_at IS NOT NULL) AND taskledger._is_in_phase(t.*, 'backing off'::text))
        UNION ALL
         SELECT t.tool,
            'diverged'::text,
            taskledger._trouble_of(t.*) AS _trouble_of,
            NULL::timestamp with time zone
           FROM (taskledger.divergences d
             JOIN taskledger.tasks t ON ((t.id = d.task_id)))
          WHERE taskledger._is_in_phase(t.*, 'diverged'::text)
        UNION ALL
         SELECT t.tool,
            'stuck undo'::text,
            taskledger._trouble_of(t.*) AS _trouble_of,
            NULL::timestamp with time zone
           FROM (taskledger._stuck_undos u
             JOIN taskledger.tasks t USING (id))
        UNION ALL
         SELECT ended.tool,
            ended."case",
            ended._trouble_of,
            ended.finished_at
           FROM (taskledger.task_events e
             CROSS JOIN LATERAL ( SELECT t.tool,
                        CASE t.status
                            WHEN 'failed'::text THEN 'failed'::text
                            ELSE 'error result'::text
                        END AS "case",
                    taskledger._trouble_of(t.*) AS _trouble_of,
                    t.finished_at
                   FROM taskledger.tasks t
                  WHERE ((t.id = e.task_id) AND (t.finished_at >= taskledger._recent_since()) AND taskledger._is_unresolved(t.*))
                 OFFSET 0) ended)
          WHERE ((e.at >= taskledger._recent_since()) AND ((e.event = 'failed'::text) OR ((e.event = 'completed'::text) AND (e.message IS NOT NULL))))
        ), worded AS (
         SELECT trouble.tool,
            trouble.kind,
            (trouble.message COLLATE "C") AS message,
            count(*) AS tasks,
            max(trouble.finished_at) AS finished_at
           FROM trouble
          GROUP BY trouble.tool, trouble.kind, (trouble.message COLLATE "C")
        )
 SELECT caused.tool,
    caused.kind,
    (
        CASE
            WHEN (count(*) = 1) THEN "left"(min(caused.message), 200)
            ELSE caused.cause
        END COLLATE "default") AS message,
    (sum(caused.tasks))::bigint AS tasks,
    caused.cause,
    max(caused.finished_at) AS last_finished_at
   FROM ( SELECT worded.tool,
            worded.kind,
            worded.message,
            worded.tasks,
            worded.finished_at,
            taskledger._cause((worded.message COLLATE "default")) AS cause
           FROM worded
         OFFSET 0) caused
  GROUP BY caused.tool, caused.kind, caused.cause;

COMMENT ON VIEW taskledger.common_errors IS 'By cause: the tasks that are backing off or have diverged, stuck undos, and the tasks that ended badly in the last hour and were not run again.';

COMMENT ON COLUMN taskledger.common_errors.tool IS 'The name of the tool.';

COMMENT ON COLUMN taskledger.common_errors.kind IS 'backing off, diverged, stuck undo, failed or error result.';

COMMENT ON COLUMN taskledger.common_errors.message IS 'The first 200 characters of the message if all have the same one, and otherwise the cause.';

COMMENT ON COLUMN taskledger.common_errors.tasks IS 'How many tasks have it.';

COMMENT ON COLUMN taskledger.common_errors.cause IS 'The message, with … for its ids, numbers and other values. The filter `cause` takes it.';

COMMENT ON COLUMN taskledger.common_errors.last_finished_at IS 'For failures and error results, when the latest one ended.';

CREATE TABLE taskledger.connection_waits (
    task_id uuid NOT NULL,
    question text NOT NULL,
    connection_id text NOT NULL,
    version uuid
);

COMMENT ON TABLE taskledger.connection_waits IS 'The tasks that have asked a person to connect to a server.';

COMMENT ON COLUMN taskledger.connection_waits.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.connection_waits.question IS 'How the names of its questions for this begin.';

COMMENT ON COLUMN taskledger.connection_waits.connection_id IS 'The connection, which need not exist yet.';

COMMENT ON COLUMN taskledger.connection_waits.version IS 'The version that was not enough. The task goes on once there is another.';

CREATE TABLE taskledger.connections (
    id text NOT NULL,
    server text NOT NULL,
    owner text,
    version uuid,
    connected_at timestamp with time zone,
    scope text,
    tools text[],
    encrypted text NOT NULL,
    refreshing_until timestamp with time zone
);

COMMENT ON TABLE taskledger.connections IS 'What a person has given for another MCP server: secrets, or an OAuth sign-in. Deleting a row ends it.';

COMMENT ON COLUMN taskledger.connections.id IS 'The hash of the server''s name and address, a dot, and a hash of the owner. So no token follows an entry to another address.';

COMMENT ON COLUMN taskledger.connections.server IS 'The name of the entry in the file.';

COMMENT ON COLUMN taskledger.connections.owner IS 'Whose it is. Null for a shared server.';

COMMENT ON COLUMN taskledger.connections.version IS 'New each time that something is given, which restarts the owner''s process or session. Null while nothing is.';

COMMENT ON COLUMN taskledger.connections.connected_at IS 'When something was last given.';

COMMENT ON COLUMN taskledger.connections.scope IS 'The OAuth scopes that were granted.';

COMMENT ON COLUMN taskledger.connections.tools IS 'The tools that the server last listed to this owner.';

COMMENT ON COLUMN taskledger.connections.encrypted IS 'The secrets, the tokens and any sign-in under way, encrypted with TASKLEDGER_SECRET_KEY.';

COMMENT ON COLUMN taskledger.connections.refreshing_until IS 'Until then, one process is refreshing the tokens and no other may.';

CREATE TABLE taskledger.deliveries (
    task_id uuid NOT NULL,
    session text NOT NULL,
    topic text NOT NULL,
    stream uuid NOT NULL,
    held_until timestamp with time zone NOT NULL,
    refusal text
);

COMMENT ON TABLE taskledger.deliveries IS 'Which of a session''s streams carries a question or a status, so that none is sent twice at once.';

COMMENT ON COLUMN taskledger.deliveries.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.deliveries.session IS 'The session.';

COMMENT ON COLUMN taskledger.deliveries.topic IS 'The status, or one question.';

COMMENT ON COLUMN taskledger.deliveries.stream IS 'The stream that carries it.';

COMMENT ON COLUMN taskledger.deliveries.held_until IS 'When another stream may take over, unless this is renewed.';

COMMENT ON COLUMN taskledger.deliveries.refusal IS 'Why the client''s answer was refused, or empty if it could not ask. The topic is then free again.';

CREATE TABLE taskledger.file_chunks (
    content_id uuid NOT NULL,
    start bigint NOT NULL,
    seq integer,
    count integer,
    step text,
    data bytea NOT NULL
);
ALTER TABLE ONLY taskledger.file_chunks ALTER COLUMN data SET STORAGE EXTERNAL;

COMMENT ON TABLE taskledger.file_chunks IS 'The bytes of task_files. taskledger.read_file puts them together.';

COMMENT ON COLUMN taskledger.file_chunks.content_id IS 'The content that it is a part of.';

COMMENT ON COLUMN taskledger.file_chunks.start IS 'How many bytes come before it.';

COMMENT ON COLUMN taskledger.file_chunks.seq IS 'For text emitted outside a step, the place of the last outcome that the handler had got.';

COMMENT ON COLUMN taskledger.file_chunks.count IS 'With seq, how many calls of ctx.emit since that outcome are stored.';

COMMENT ON COLUMN taskledger.file_chunks.step IS 'For text emitted inside a step, its name.';

COMMENT ON COLUMN taskledger.file_chunks.data IS 'The bytes.';

CREATE TABLE taskledger.file_removals (
    id bigint NOT NULL,
    content_id uuid NOT NULL
);

COMMENT ON TABLE taskledger.file_removals IS 'Deleted files, whose chunks are still to be removed in batches.';

COMMENT ON COLUMN taskledger.file_removals.id IS 'The order of deletion.';

COMMENT ON COLUMN taskledger.file_removals.content_id IS 'The rows in file_chunks.';

ALTER TABLE taskledger.file_removals ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.file_removals_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.follow_ups (
    task_id uuid NOT NULL,
    name text,
    finished integer DEFAULT 0 NOT NULL,
    freed integer DEFAULT 0 NOT NULL,
    failed_index integer,
    id bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

COMMENT ON TABLE taskledger.follow_ups IS 'What a task has yet to learn about its children. A row stays only while a lock is in the way.';

COMMENT ON COLUMN taskledger.follow_ups.task_id IS 'The parent or root.';

COMMENT ON COLUMN taskledger.follow_ups.name IS 'The ctx.call or ctx.map. Null when the task has ended, or a child''s questions have changed.';

COMMENT ON COLUMN taskledger.follow_ups.finished IS 'How many children have finished.';

COMMENT ON COLUMN taskledger.follow_ups.freed IS 'How many more children may start.';

COMMENT ON COLUMN taskledger.follow_ups.failed_index IS 'The place of a child that did not succeed.';

COMMENT ON COLUMN taskledger.follow_ups.id IS 'Gives the row a key, without which a published table refuses deletes.';

ALTER TABLE taskledger.follow_ups ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.follow_ups_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.followers (
    task_id uuid NOT NULL,
    session text NOT NULL,
    progress_token json
);

COMMENT ON TABLE taskledger.followers IS 'Which 2025 MCP session is told of which task. It grants no access.';

COMMENT ON COLUMN taskledger.followers.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.followers.session IS 'The session.';

COMMENT ON COLUMN taskledger.followers.progress_token IS 'The token that its progress notifications carry.';

CREATE TABLE taskledger.hidden_tools (
    name text NOT NULL,
    server text NOT NULL
);

COMMENT ON TABLE taskledger.hidden_tools IS 'Internal: the tools that rules hide, so that a handler which calls one is told why it cannot.';

COMMENT ON COLUMN taskledger.hidden_tools.name IS 'The name that it would be served under.';

COMMENT ON COLUMN taskledger.hidden_tools.server IS 'The entry that has it.';

CREATE TABLE taskledger.hooks (
    name text NOT NULL,
    event text NOT NULL,
    tool text NOT NULL,
    owner text NOT NULL,
    scopes text[] DEFAULT '{}'::text[] NOT NULL,
    base_url text,
    cursor text NOT NULL,
    alive_until timestamp with time zone,
    last_at timestamp with time zone,
    last_task_id uuid,
    gap_at timestamp with time zone
);

COMMENT ON TABLE taskledger.hooks IS 'The hooks that code has declared. One whose row is deleted starts again from the present.';

COMMENT ON COLUMN taskledger.hooks.name IS 'The name of the hook.';

COMMENT ON COLUMN taskledger.hooks.event IS 'The event for which it starts a task.';

COMMENT ON COLUMN taskledger.hooks.tool IS 'The tool that it starts.';

COMMENT ON COLUMN taskledger.hooks.owner IS 'The owner of its tasks.';

COMMENT ON COLUMN taskledger.hooks.scopes IS 'The scopes of its tasks.';

COMMENT ON COLUMN taskledger.hooks.base_url IS 'Where people reach the server, from the last process that knew.';

COMMENT ON COLUMN taskledger.hooks.cursor IS 'Which events of the history have been read for it.';

COMMENT ON COLUMN taskledger.hooks.alive_until IS 'Renewed by the processes that declare it. Null once a reload has taken it out.';

COMMENT ON COLUMN taskledger.hooks.last_at IS 'When it last started a task.';

COMMENT ON COLUMN taskledger.hooks.last_task_id IS 'That task.';

COMMENT ON COLUMN taskledger.hooks.gap_at IS 'When it last found that history was pruned before it had read it.';

CREATE TABLE taskledger.workers (
    id text NOT NULL,
    tools text[] DEFAULT '{}'::text[] NOT NULL,
    concurrency integer NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    alive_until timestamp with time zone NOT NULL,
    lease_ms integer NOT NULL,
    steady_from timestamp with time zone DEFAULT now() NOT NULL,
    claim_error text
);

COMMENT ON TABLE taskledger.workers IS 'The workers that are running, or stopped without notice in the last hour.';

COMMENT ON COLUMN taskledger.workers.id IS 'Its host, its process id and a random part.';

COMMENT ON COLUMN taskledger.workers.tools IS 'The tools that it runs.';

COMMENT ON COLUMN taskledger.workers.concurrency IS 'How many attempts it runs at once.';

COMMENT ON COLUMN taskledger.workers.started_at IS 'When it started.';

COMMENT ON COLUMN taskledger.workers.alive_until IS 'It counts as live until then.';

COMMENT ON COLUMN taskledger.workers.lease_ms IS 'How long its leases last, and how far each sign of life moves alive_until.';

COMMENT ON COLUMN taskledger.workers.steady_from IS 'When it started, or a little after its latest outage. Leases are recovered only while some worker is steady.';

COMMENT ON COLUMN taskledger.workers.claim_error IS 'Why its claims keep failing, if they do.';

CREATE VIEW taskledger.hook_overview AS
 SELECT h.name,
    h.event,
    h.tool,
    h.owner,
    h.last_at,
    h.last_task_id,
    last.status AS last_status,
        CASE
            WHEN (h.alive_until <= now()) THEN 'no live process declares it'::text
            WHEN (EXISTS ( SELECT
               FROM taskledger.tools p
              WHERE ((p.name = h.tool) AND p.paused))) THEN 'the tool is paused'::text
            WHEN (NOT (EXISTS ( SELECT
               FROM taskledger.workers w
              WHERE ((h.tool = ANY (w.tools)) AND (w.alive_until > now()))))) THEN 'no live worker serves this tool'::text
            WHEN ((last.status = 'failed'::text) OR last.is_error) THEN concat('its last task failed: ', last.status_message)
            WHEN (h.gap_at > (now() - '7 days'::interval)) THEN 'history was pruned before the hook had read it'::text
            WHEN (h.base_url IS NULL) THEN 'its links are only paths: set TASKLEDGER_PUBLIC_URL'::text
            ELSE NULL::text
        END AS note
   FROM (taskledger.hooks h
     LEFT JOIN LATERAL ( SELECT t.status,
            t.is_error,
            t.status_message
           FROM taskledger.tasks t
          WHERE (t.id = h.last_task_id)) last ON (true))
  WHERE (h.alive_until >= (now() - '7 days'::interval));

COMMENT ON VIEW taskledger.hook_overview IS 'One readable row for each hook.';

COMMENT ON COLUMN taskledger.hook_overview.name IS 'The name of the hook.';

COMMENT ON COLUMN taskledger.hook_overview.event IS 'The event for which it starts a task.';

COMMENT ON COLUMN taskledger.hook_overview.tool IS 'The tool that it starts.';

COMMENT ON COLUMN taskledger.hook_overview.owner IS 'The owner of its tasks.';

COMMENT ON COLUMN taskledger.hook_overview.last_at IS 'When it last started a task.';

COMMENT ON COLUMN taskledger.hook_overview.last_task_id IS 'That task.';

COMMENT ON COLUMN taskledger.hook_overview.last_status IS 'Its status, while it is kept.';

COMMENT ON COLUMN taskledger.hook_overview.note IS 'Something that needs attention.';

CREATE TABLE taskledger.idempotency_keys (
    id text NOT NULL,
    task_id uuid,
    arguments_hash text NOT NULL
);

COMMENT ON TABLE taskledger.idempotency_keys IS 'The idempotency keys of starts of unique tools, several of which can lead to one task.';

COMMENT ON COLUMN taskledger.idempotency_keys.id IS 'A hash of the owner, the tool and the key.';

COMMENT ON COLUMN taskledger.idempotency_keys.task_id IS 'The task that the key returns. It is null only inside the statement that starts it.';

COMMENT ON COLUMN taskledger.idempotency_keys.arguments_hash IS 'A hash of the arguments that came with the key, which may differ from the task''s.';

CREATE TABLE taskledger.key_checks (
    awaited boolean NOT NULL,
    id bigint NOT NULL,
    key text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='1000');

COMMENT ON TABLE taskledger.key_checks IS 'Keys that have a new signal or a new wait, and that a worker has yet to look at.';

COMMENT ON COLUMN taskledger.key_checks.awaited IS 'A task was seen to wait for the key, so it goes before the others.';

COMMENT ON COLUMN taskledger.key_checks.id IS 'Its place in line.';

COMMENT ON COLUMN taskledger.key_checks.key IS 'The key.';

ALTER TABLE taskledger.key_checks ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.key_checks_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.lease_copies (
    task_id uuid NOT NULL,
    worker text NOT NULL,
    lease_token integer NOT NULL
);

COMMENT ON TABLE taskledger.lease_copies IS 'Internal: the leases of attempts that run repeatable read or serializable transactions. A renewal leaves its row unchanged.';

COMMENT ON COLUMN taskledger.lease_copies.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.lease_copies.worker IS 'The worker that holds it.';

COMMENT ON COLUMN taskledger.lease_copies.lease_token IS 'The token of that worker''s claim.';

CREATE TABLE taskledger.ledger (
    id boolean DEFAULT true NOT NULL,
    retention interval,
    erased_at timestamp with time zone,
    pruned_through bigint,
    CONSTRAINT has_one_row CHECK (id),
    CONSTRAINT retention_is_in_range CHECK (((retention >= '00:00:00'::interval) AND (retention <= '1000 years'::interval)))
);

COMMENT ON TABLE taskledger.ledger IS 'One row, with what holds for every process of the ledger.';

COMMENT ON COLUMN taskledger.ledger.id IS 'Always true, so that there is one row.';

COMMENT ON COLUMN taskledger.ledger.retention IS 'How long a task stays after its TTL. A process that is given TASKLEDGER_RETENTION sets it. While it is null, no task is removed.';

COMMENT ON COLUMN taskledger.ledger.erased_at IS 'When the latest erasure ended. Processes drop what other servers wrote to stderr before it.';

COMMENT ON COLUMN taskledger.ledger.pruned_through IS 'The highest event id that was pruned. A subscriber whose cursor is behind it is told of a gap.';

CREATE TABLE taskledger.live_attempts (
    task_id uuid NOT NULL,
    worker text NOT NULL,
    token integer NOT NULL,
    alive_until timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.live_attempts IS 'The attempts whose code an undo must wait for. A step that ignores its signal outlives its attempt''s lease.';

COMMENT ON COLUMN taskledger.live_attempts.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.live_attempts.worker IS 'The worker that runs the code.';

COMMENT ON COLUMN taskledger.live_attempts.token IS 'The lease token that the attempt had.';

COMMENT ON COLUMN taskledger.live_attempts.alive_until IS 'When the worker counts as dead, unless it renews this.';

CREATE TABLE taskledger.manual_runs (
    schedule text NOT NULL,
    token text NOT NULL,
    started_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE taskledger.manual_runs IS 'The console''s "Run now" forms that have started a run, so that none starts a second.';

COMMENT ON COLUMN taskledger.manual_runs.schedule IS 'The schedule. Its rows are removed with it.';

COMMENT ON COLUMN taskledger.manual_runs.token IS 'The form''s random token.';

COMMENT ON COLUMN taskledger.manual_runs.started_at IS 'When it was sent. A later run removes the rows that are 30 days old.';

CREATE TABLE taskledger.message_keys (
    task_id uuid NOT NULL,
    key text NOT NULL,
    value_hash text NOT NULL
);

COMMENT ON TABLE taskledger.message_keys IS 'The idempotency keys of the messages that each task was sent.';

COMMENT ON COLUMN taskledger.message_keys.task_id IS 'The task. Its keys are removed with it.';

COMMENT ON COLUMN taskledger.message_keys.key IS 'The sender''s key.';

COMMENT ON COLUMN taskledger.message_keys.value_hash IS 'Tells a repeat from another message under the same key.';

CREATE TABLE taskledger.migrations (
    id integer NOT NULL,
    hash text NOT NULL,
    created_at bigint,
    breaking boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE taskledger.migrations IS 'The migrations that have been applied.';

COMMENT ON COLUMN taskledger.migrations.id IS 'The order in which they were applied.';

COMMENT ON COLUMN taskledger.migrations.hash IS 'The SHA-256 of the file.';

COMMENT ON COLUMN taskledger.migrations.created_at IS 'The time stamp that identifies the migration.';

COMMENT ON COLUMN taskledger.migrations.breaking IS 'Whether a release that does not know this migration refuses to start.';

CREATE SEQUENCE taskledger.migrations_id_seq
    AS integer
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE taskledger.migrations_id_seq OWNED BY taskledger.migrations.id;

CREATE VIEW taskledger.pauses AS
 SELECT p.kind,
    p.name,
    e.actor AS paused_by,
    e.at AS paused_at
   FROM (( SELECT 'tool'::text AS kind,
            tools.name
           FROM taskledger.tools
          WHERE tools.paused
        UNION ALL
         SELECT 'schedule'::text,
            schedules.name
           FROM taskledger.schedules
          WHERE schedules.paused) p
     LEFT JOIN ( SELECT DISTINCT ON (
                CASE
                    WHEN ((task_events.detail -> 'tool'::text) IS NULL) THEN 'schedule'::text
                    ELSE 'tool'::text
                END, task_events.message)
                CASE
                    WHEN ((task_events.detail -> 'tool'::text) IS NULL) THEN 'schedule'::text
                    ELSE 'tool'::text
                END AS kind,
            task_events.message AS name,
            task_events.event,
            task_events.actor,
            task_events.at
           FROM taskledger.task_events
          WHERE ((task_events.task_id IS NULL) AND (task_events.event = ANY (ARRAY['paused'::text, 'unpaused'::text])))
          ORDER BY
                CASE
                    WHEN ((task_events.detail -> 'tool'::text) IS NULL) THEN 'schedule'::text
                    ELSE 'tool'::text
                END, task_events.message, task_events.id DESC) e ON (((e.kind = p.kind) AND (e.name = p.name) AND (e.event = 'paused'::text))));

COMMENT ON VIEW taskledger.pauses IS 'The tools and schedules that are paused.';

COMMENT ON COLUMN taskledger.pauses.kind IS 'tool or schedule.';

COMMENT ON COLUMN taskledger.pauses.name IS 'Its name.';

COMMENT ON COLUMN taskledger.pauses.paused_by IS 'Who paused it, unless that event was pruned or erased.';

COMMENT ON COLUMN taskledger.pauses.paused_at IS 'When it was paused, unless that event was pruned or erased.';

CREATE VIEW taskledger.queue_stats AS
 WITH unfinished AS (
         SELECT t.tool,
            count(t.queued_at) AS depth,
            count(t.worker) AS running,
            count(*) FILTER (WHERE ((t.queued_at IS NULL) AND (t.worker IS NULL))) AS waiting,
            count(*) FILTER (WHERE ((t.wake_at IS NOT NULL) AND (taskledger._phase(t.*) = 'backing off'::text))) AS backing_off,
            count(*) FILTER (WHERE (t.waiting_for = 'diverged'::text)) AS diverged,
            date_trunc('milliseconds'::text, (now() - min(taskledger._ready_since(t.queued_at, t.updated_at)))) AS oldest_wait
           FROM taskledger.tasks t
          WHERE (((t.finished_at IS NULL) AND (t.worker IS NULL)) OR (t.worker IS NOT NULL))
          GROUP BY t.tool
        ), recent AS (
         SELECT _recent_outcomes.tool,
            count(*) FILTER (WHERE (_recent_outcomes.outcome <> 'failed'::text)) AS recent_completions,
            count(*) FILTER (WHERE (_recent_outcomes.outcome = 'failed'::text)) AS recent_failures,
            count(*) FILTER (WHERE (_recent_outcomes.outcome = 'error result'::text)) AS recent_error_results
           FROM taskledger._recent_outcomes
          GROUP BY _recent_outcomes.tool
        ), commonest AS MATERIALIZED (
         SELECT DISTINCT ON (common_errors.tool) common_errors.tool,
            common_errors.message
           FROM taskledger.common_errors
          ORDER BY common_errors.tool, common_errors.tasks DESC, common_errors.message
        )
 SELECT tool,
    COALESCE(unfinished.depth, (0)::bigint) AS depth,
    COALESCE(unfinished.running, (0)::bigint) AS running,
    COALESCE(unfinished.waiting, (0)::bigint) AS waiting,
    unfinished.oldest_wait,
    COALESCE(recent.recent_completions, (0)::bigint) AS recent_completions,
    COALESCE(recent.recent_failures, (0)::bigint) AS recent_failures,
    ( SELECT count(*) AS count
           FROM taskledger.workers w
          WHERE ((tool = ANY (w.tools)) AND (w.alive_until > now()))) AS live_workers,
    COALESCE(unfinished.backing_off, (0)::bigint) AS backing_off,
    COALESCE(recent.recent_error_results, (0)::bigint) AS recent_error_results,
    ( SELECT c.message
           FROM commonest c(name, message)
          WHERE (c.name = tool)) AS commonest_error,
    COALESCE(unfinished.diverged, (0)::bigint) AS diverged,
    COALESCE(stuck.undos, (0)::bigint) AS stuck_undos
   FROM (((( SELECT tools.name AS tool
           FROM taskledger.tools) known
     FULL JOIN unfinished USING (tool))
     FULL JOIN recent USING (tool))
     LEFT JOIN ( SELECT _stuck_undos.tool,
            count(*) AS undos
           FROM taskledger._stuck_undos
          GROUP BY _stuck_undos.tool) stuck USING (tool));

COMMENT ON VIEW taskledger.queue_stats IS 'Each tool''s queue.';

COMMENT ON COLUMN taskledger.queue_stats.tool IS 'The name of the tool.';

COMMENT ON COLUMN taskledger.queue_stats.depth IS 'Tasks that are ready and have no worker yet.';

COMMENT ON COLUMN taskledger.queue_stats.running IS 'Tasks that a worker holds.';

COMMENT ON COLUMN taskledger.queue_stats.waiting IS 'Tasks that wait for a time, an answer, a signal or an outside worker.';

COMMENT ON COLUMN taskledger.queue_stats.oldest_wait IS 'How long the oldest ready task has waited.';

COMMENT ON COLUMN taskledger.queue_stats.recent_completions IS 'Tasks completed in the last hour.';

COMMENT ON COLUMN taskledger.queue_stats.recent_failures IS 'Tasks failed in the last hour.';

COMMENT ON COLUMN taskledger.queue_stats.live_workers IS 'Workers that serve the tool now.';

COMMENT ON COLUMN taskledger.queue_stats.backing_off IS 'Of those that wait, the tasks that pause before another try.';

COMMENT ON COLUMN taskledger.queue_stats.recent_error_results IS 'Of those completed in the last hour, the tasks whose result is an error.';

COMMENT ON COLUMN taskledger.queue_stats.commonest_error IS 'The tool''s commonest message in common_errors.';

COMMENT ON COLUMN taskledger.queue_stats.diverged IS 'Of those that wait, the tasks whose code no longer fits their journals.';

COMMENT ON COLUMN taskledger.queue_stats.stuck_undos IS 'Undos that have failed and wait for an operator, have waited a minute for earlier work, or have not ended in an hour.';

CREATE TABLE taskledger.rate_buckets (
    id text NOT NULL,
    next_at timestamp with time zone NOT NULL,
    release_at timestamp with time zone
);

COMMENT ON TABLE taskledger.rate_buckets IS 'Where each rate limit stands for each key. A key that has been idle has no row.';

COMMENT ON COLUMN taskledger.rate_buckets.id IS 'A hash of the limit and the key.';

COMMENT ON COLUMN taskledger.rate_buckets.next_at IS 'When the starts so far will have been paid for, at the limit''s rate.';

COMMENT ON COLUMN taskledger.rate_buckets.release_at IS 'When claims will look again at the tasks that name it in held_for. Null if there are none.';

CREATE VIEW taskledger.rules AS
 SELECT s.server,
    s.prefix,
    r.tools,
    r.rule,
    s.version,
    s.since
   FROM (taskledger._server_rules s
     LEFT JOIN LATERAL ( SELECT json_each.key,
            json_each.value
           FROM json_each((s.entry -> 'tools'::text)) json_each(key, value)
        UNION ALL
         SELECT json_array_elements_text.value,
            '{"hide":true}'::json
           FROM json_array_elements_text((s.entry -> 'excluded'::text)) json_array_elements_text(value)
        UNION ALL
         SELECT '*'::text,
            json_build_object('hideAllBut', json_array_elements.value) AS json_build_object
           FROM json_array_elements((s.entry -> 'included'::text)) json_array_elements(value)) r(tools, rule) ON (true));

COMMENT ON VIEW taskledger.rules IS 'The rules in force for other MCP servers, one to a row. A server with none has one empty row.';

COMMENT ON COLUMN taskledger.rules.server IS 'The name of the entry in the file.';

COMMENT ON COLUMN taskledger.rules.prefix IS 'What the names of its tools begin with.';

COMMENT ON COLUMN taskledger.rules.tools IS 'The server''s own name for a tool, or a pattern.';

COMMENT ON COLUMN taskledger.rules.rule IS 'The rule. A client''s list of allowed tools shows as hideAllBut.';

COMMENT ON COLUMN taskledger.rules.version IS 'The version in force, in rule_versions.';

COMMENT ON COLUMN taskledger.rules.since IS 'When that came into force.';

CREATE VIEW taskledger.running_steps AS
 SELECT t.id AS task_id,
    t.tool,
    r.name,
    r.since
   FROM (taskledger.tasks t
     CROSS JOIN LATERAL json_to_recordset(t.reported_steps) r(run integer, name text, since timestamp with time zone))
  WHERE ((t.worker IS NOT NULL) AND (r.run = t.runs) AND (( SELECT true
           FROM taskledger.task_steps s
          WHERE ((s.task_id = t.id) AND (s.kind = ANY (ARRAY['step'::text, 'failure'::text])) AND (s.name = r.name) AND (COALESCE(s.later_tries[cardinality(s.later_tries)], s.created_at) > r.since))
         LIMIT 1) IS NULL));

COMMENT ON VIEW taskledger.running_steps IS 'The steps that running tasks are in. A step shows within about a second, and each task has at most 100.';

COMMENT ON COLUMN taskledger.running_steps.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.running_steps.tool IS 'The task''s tool.';

COMMENT ON COLUMN taskledger.running_steps.name IS 'The name of the step.';

COMMENT ON COLUMN taskledger.running_steps.since IS 'When its present try began.';

CREATE TABLE taskledger.schedule_declarations (
    id text NOT NULL,
    alive_until timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.schedule_declarations IS 'Each set of schedules that processes have declared in their code.';

COMMENT ON COLUMN taskledger.schedule_declarations.id IS 'A hash of the schedules'' names, so that replicas share a row.';

COMMENT ON COLUMN taskledger.schedule_declarations.alive_until IS 'Live processes keep moving it on. After it, the schedules are retired.';

CREATE VIEW taskledger.schedule_overview AS
 SELECT s.name,
    s.tool,
    s.owner,
    s.cron,
    s.time_zone,
    s.overlap,
    present.state,
        CASE
            WHEN (present.state = 'active'::text) THEN s.next_at
            ELSE NULL::timestamp with time zone
        END AS next_at,
    s.last_at,
    s.last_task_id,
    last.status AS last_status,
        CASE
            WHEN (present.state = 'broken'::text) THEN s.problem
            WHEN (present.state = 'retired'::text) THEN 'no live process declares it'::text
            WHEN (present.state = 'paused'::text) THEN NULL::text
            WHEN (s.next_at < (now() - '00:00:10'::interval)) THEN 'it is overdue: is any process running?'::text
            WHEN (EXISTS ( SELECT
               FROM taskledger.tools p
              WHERE ((p.name = s.tool) AND p.paused))) THEN 'the tool is paused'::text
            WHEN (NOT (EXISTS ( SELECT
               FROM taskledger.workers w
              WHERE ((s.tool = ANY (w.tools)) AND (w.alive_until > now()))))) THEN 'no live worker serves this tool'::text
            WHEN (s.skipped_at IS NOT NULL) THEN 'a time was skipped, since the last run had not finished'::text
            WHEN last.is_error THEN 'its last run returned an error result'::text
            ELSE NULL::text
        END AS note,
    (s.declared_in <> '{}'::text[]) AS declared,
    COALESCE(last.is_error, false) AS last_is_error
   FROM ((taskledger.schedules s
     LEFT JOIN taskledger.tasks last ON ((last.id = s.last_task_id)))
     CROSS JOIN LATERAL ( SELECT
                CASE
                    WHEN (s.problem IS NOT NULL) THEN 'broken'::text
                    WHEN taskledger._is_retired(s.declared_in) THEN 'retired'::text
                    WHEN s.paused THEN 'paused'::text
                    ELSE 'active'::text
                END AS state
         OFFSET 0) present);

COMMENT ON VIEW taskledger.schedule_overview IS 'One readable row for each schedule.';

COMMENT ON COLUMN taskledger.schedule_overview.name IS 'The name of the schedule.';

COMMENT ON COLUMN taskledger.schedule_overview.tool IS 'The tool that it starts.';

COMMENT ON COLUMN taskledger.schedule_overview.owner IS 'The owner of its tasks.';

COMMENT ON COLUMN taskledger.schedule_overview.cron IS 'Five fields, or six with seconds first.';

COMMENT ON COLUMN taskledger.schedule_overview.time_zone IS 'The zone in which cron is read.';

COMMENT ON COLUMN taskledger.schedule_overview.overlap IS 'What a time does while the last run is unfinished: skip or allow.';

COMMENT ON COLUMN taskledger.schedule_overview.state IS 'active, paused, retired or broken.';

COMMENT ON COLUMN taskledger.schedule_overview.next_at IS 'When it runs next, if it is active.';

COMMENT ON COLUMN taskledger.schedule_overview.last_at IS 'The time of its last run.';

COMMENT ON COLUMN taskledger.schedule_overview.last_task_id IS 'The task of its last run.';

COMMENT ON COLUMN taskledger.schedule_overview.last_status IS 'The status of its last run, while that task is kept.';

COMMENT ON COLUMN taskledger.schedule_overview.note IS 'Something that needs attention.';

COMMENT ON COLUMN taskledger.schedule_overview.declared IS 'True if it comes from code, and false if it was made at run time.';

COMMENT ON COLUMN taskledger.schedule_overview.last_is_error IS 'Its last run returned an error result. The status of such a run is completed.';

CREATE TABLE taskledger.selection_batches (
    selection_id text NOT NULL,
    number integer NOT NULL,
    task_ids uuid[] NOT NULL,
    outcome json
);

COMMENT ON TABLE taskledger.selection_batches IS 'The tasks of a selection. Each batch is changed in one transaction.';

COMMENT ON COLUMN taskledger.selection_batches.selection_id IS 'The selection.';

COMMENT ON COLUMN taskledger.selection_batches.number IS 'Its place in the selection, from 0.';

COMMENT ON COLUMN taskledger.selection_batches.task_ids IS 'The tasks. Empty once the batch is done.';

COMMENT ON COLUMN taskledger.selection_batches.outcome IS 'What became of them. Null until the batch is done.';

CREATE TABLE taskledger.selections (
    id text NOT NULL,
    counts json NOT NULL,
    expires_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.selections IS 'What each confirmation of a bulk change has counted. It holds no name, filter or message.';

COMMENT ON COLUMN taskledger.selections.id IS 'A hash of the action, the filter and a random token that only the operator has.';

COMMENT ON COLUMN taskledger.selections.counts IS 'The figures that the operator was shown.';

COMMENT ON COLUMN taskledger.selections.expires_at IS 'After this it cannot be used, and is removed.';

CREATE TABLE taskledger.server_tools (
    server_key text NOT NULL,
    name text NOT NULL,
    "position" integer NOT NULL,
    listing json NOT NULL,
    listed_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.server_tools IS 'The tools that servers have listed to people who connected, so that every process can serve them.';

COMMENT ON COLUMN taskledger.server_tools.server_key IS 'The hash of the server''s name and address.';

COMMENT ON COLUMN taskledger.server_tools.name IS 'The server''s own name for the tool.';

COMMENT ON COLUMN taskledger.server_tools."position" IS 'Its place in the list.';

COMMENT ON COLUMN taskledger.server_tools.listing IS 'The tool as it was listed, without secrets.';

COMMENT ON COLUMN taskledger.server_tools.listed_at IS 'When the listing last changed.';

CREATE TABLE taskledger.sign_ins (
    hash text NOT NULL,
    tokens text NOT NULL,
    renewing_until timestamp with time zone,
    expires_at timestamp with time zone NOT NULL
);

COMMENT ON TABLE taskledger.sign_ins IS 'Browsers that are signed in to the pages with an OAuth token. A row is unreadable without its cookie.';

COMMENT ON COLUMN taskledger.sign_ins.hash IS 'The SHA-256 of the cookie.';

COMMENT ON COLUMN taskledger.sign_ins.tokens IS 'The tokens, encrypted with the cookie as the key.';

COMMENT ON COLUMN taskledger.sign_ins.renewing_until IS 'Until then, one process is renewing the tokens and no other may.';

COMMENT ON COLUMN taskledger.sign_ins.expires_at IS 'When the person must sign in again.';

CREATE TABLE taskledger.signal_keys (
    key text NOT NULL,
    value json NOT NULL,
    sent_at timestamp with time zone NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    sent_by text NOT NULL
);

COMMENT ON TABLE taskledger.signal_keys IS 'The signals that were sent by key, which are kept for seven days.';

COMMENT ON COLUMN taskledger.signal_keys.key IS 'What a ctx.waitFor gives as its key.';

COMMENT ON COLUMN taskledger.signal_keys.value IS 'The first value that was sent.';

COMMENT ON COLUMN taskledger.signal_keys.sent_at IS 'When it was sent, which may be before its commit.';

COMMENT ON COLUMN taskledger.signal_keys.expires_at IS 'A wait that begins after this does not get it, and the key can be used again.';

COMMENT ON COLUMN taskledger.signal_keys.sent_by IS 'Who sent it.';

CREATE TABLE taskledger.subscriptions (
    id text NOT NULL,
    owner text NOT NULL,
    event text NOT NULL,
    arguments json NOT NULL,
    origin text NOT NULL,
    encrypted text NOT NULL,
    scopes text[],
    api_key_id text,
    cursor text,
    not_before timestamp with time zone,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone NOT NULL,
    last_delivery_at timestamp with time zone,
    last_error text,
    failed_since timestamp with time zone
);

COMMENT ON TABLE taskledger.subscriptions IS 'The webhooks that clients have asked for with events/subscribe. Deleting a row ends it.';

COMMENT ON COLUMN taskledger.subscriptions.id IS 'A hash of the owner, URL, event and arguments.';

COMMENT ON COLUMN taskledger.subscriptions.owner IS 'Who subscribed.';

COMMENT ON COLUMN taskledger.subscriptions.event IS 'The name of the event.';

COMMENT ON COLUMN taskledger.subscriptions.arguments IS 'The task or tool that it is limited to.';

COMMENT ON COLUMN taskledger.subscriptions.origin IS 'The scheme, host and port of its URL.';

COMMENT ON COLUMN taskledger.subscriptions.encrypted IS 'Its URL and signing secrets, encrypted with the key whose id stands before the dot.';

COMMENT ON COLUMN taskledger.subscriptions.scopes IS 'The scopes whose approvals it gets. Null means all, with authentication off.';

COMMENT ON COLUMN taskledger.subscriptions.api_key_id IS 'The API key that last refreshed it, if one did. It ends when that key does.';

COMMENT ON COLUMN taskledger.subscriptions.cursor IS 'Which events of the history have been read for it. Null until the request has succeeded.';

COMMENT ON COLUMN taskledger.subscriptions.not_before IS 'Earlier events are not replayed, as the client asked with maxAgeMs.';

COMMENT ON COLUMN taskledger.subscriptions.created_at IS 'When it was made.';

COMMENT ON COLUMN taskledger.subscriptions.expires_at IS 'When it ends, unless it is refreshed.';

COMMENT ON COLUMN taskledger.subscriptions.last_delivery_at IS 'When a POST last succeeded.';

COMMENT ON COLUMN taskledger.subscriptions.last_error IS 'Why the latest POST failed, if it did.';

COMMENT ON COLUMN taskledger.subscriptions.failed_since IS 'The first failure since a POST succeeded.';

CREATE TABLE taskledger.webhook_posts (
    id uuid DEFAULT gen_random_uuid() NOT NULL,
    subscription_id text NOT NULL,
    event_id bigint,
    failures integer DEFAULT 0 NOT NULL,
    next_at timestamp with time zone DEFAULT now() NOT NULL
);

COMMENT ON TABLE taskledger.webhook_posts IS 'What a subscription''s receiver has yet to accept.';

COMMENT ON COLUMN taskledger.webhook_posts.id IS 'Gives the webhook-id, which every try keeps.';

COMMENT ON COLUMN taskledger.webhook_posts.subscription_id IS 'The subscription.';

COMMENT ON COLUMN taskledger.webhook_posts.event_id IS 'The row of the history. Null for the notice that events were skipped.';

COMMENT ON COLUMN taskledger.webhook_posts.failures IS 'How many tries have failed.';

COMMENT ON COLUMN taskledger.webhook_posts.next_at IS 'When it is tried next. A process that takes it moves this on, in case that process dies.';

CREATE VIEW taskledger.subscription_overview AS
 SELECT s.id,
    s.owner,
    s.event,
    s.arguments,
    s.origin,
    s.expires_at,
    posts.waiting,
    s.last_delivery_at,
        CASE
            WHEN (s.expires_at <= now()) THEN 'it has expired'::text
            WHEN (posts.next_at < (now() - '00:00:30'::interval)) THEN 'posts are overdue: does a running process have its TASKLEDGER_SECRET_KEY?'::text
            WHEN (s.failed_since IS NOT NULL) THEN format('posts have failed since %s: %s'::text, date_trunc('second'::text, s.failed_since), s.last_error)
            WHEN (posts.retrying > 0) THEN format('%s posts have failed, and will be tried again'::text, posts.retrying)
            WHEN (s.last_error IS NOT NULL) THEN 'the receiver refused the last post for good'::text
            ELSE NULL::text
        END AS note
   FROM (taskledger.subscriptions s
     CROSS JOIN LATERAL ( SELECT count(*) AS waiting,
            count(*) FILTER (WHERE (webhook_posts.failures > 0)) AS retrying,
            min(webhook_posts.next_at) AS next_at
           FROM taskledger.webhook_posts
          WHERE (webhook_posts.subscription_id = s.id)) posts)
  WHERE (s.cursor IS NOT NULL);

COMMENT ON VIEW taskledger.subscription_overview IS 'One readable row for each webhook subscription.';

COMMENT ON COLUMN taskledger.subscription_overview.id IS 'The id that its posts carry.';

COMMENT ON COLUMN taskledger.subscription_overview.owner IS 'Who subscribed.';

COMMENT ON COLUMN taskledger.subscription_overview.event IS 'The name of the event.';

COMMENT ON COLUMN taskledger.subscription_overview.arguments IS 'The task or tool that it is limited to.';

COMMENT ON COLUMN taskledger.subscription_overview.origin IS 'The scheme, host and port of its URL.';

COMMENT ON COLUMN taskledger.subscription_overview.expires_at IS 'When it ends, unless it is refreshed.';

COMMENT ON COLUMN taskledger.subscription_overview.waiting IS 'How many posts the receiver has yet to accept.';

COMMENT ON COLUMN taskledger.subscription_overview.last_delivery_at IS 'When a post last succeeded.';

COMMENT ON COLUMN taskledger.subscription_overview.note IS 'Something that needs attention.';

CREATE TABLE taskledger.task_cards (
    task_id uuid NOT NULL,
    card text,
    reported boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE taskledger.task_cards IS 'What the live cards of one task in MCP clients must agree on. It grants no access.';

COMMENT ON COLUMN taskledger.task_cards.task_id IS 'The task.';

COMMENT ON COLUMN taskledger.task_cards.card IS 'The random id of the card that shows the task now. Its other cards fold.';

COMMENT ON COLUMN taskledger.task_cards.reported IS 'The model has been told that the task ended, so no card tells it again.';

ALTER TABLE taskledger.task_events ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.task_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.task_joins (
    task_id uuid NOT NULL,
    id bigint NOT NULL
);

COMMENT ON TABLE taskledger.task_joins IS 'One row for each start that returned an unfinished task, and made none.';

COMMENT ON COLUMN taskledger.task_joins.task_id IS 'The task. Its joins are removed with it.';

COMMENT ON COLUMN taskledger.task_joins.id IS 'The order in which they came.';

ALTER TABLE taskledger.task_joins ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.task_joins_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.task_logs (
    task_id uuid NOT NULL,
    id bigint NOT NULL,
    at timestamp with time zone NOT NULL,
    attempt integer NOT NULL,
    step text,
    level text NOT NULL,
    message text NOT NULL,
    fields json,
    stack text,
    key text NOT NULL,
    "position" integer[]
);

COMMENT ON TABLE taskledger.task_logs IS 'What handlers wrote with ctx.log, and the stack of each failed attempt and step.';

COMMENT ON COLUMN taskledger.task_logs.task_id IS 'The task. Its lines are removed with it.';

COMMENT ON COLUMN taskledger.task_logs.id IS 'Gives the order of a task''s lines.';

COMMENT ON COLUMN taskledger.task_logs.at IS 'When it was logged, by the worker''s clock.';

COMMENT ON COLUMN taskledger.task_logs.attempt IS 'The attempt that logged it.';

COMMENT ON COLUMN taskledger.task_logs.step IS 'The step that logged it or failed, if any.';

COMMENT ON COLUMN taskledger.task_logs.level IS 'debug, info, warn or error.';

COMMENT ON COLUMN taskledger.task_logs.message IS 'The text of the line.';

COMMENT ON COLUMN taskledger.task_logs.fields IS 'The object that came with the message.';

COMMENT ON COLUMN taskledger.task_logs.stack IS 'On a failure, its stack and those of its causes.';

COMMENT ON COLUMN taskledger.task_logs.key IS 'Internal: keeps a line from being stored twice.';

COMMENT ON COLUMN taskledger.task_logs."position" IS 'Internal: where a replay meets a line that was logged outside a step.';

ALTER TABLE taskledger.task_logs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.task_logs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE taskledger.task_messages (
    task_id uuid NOT NULL,
    id bigint NOT NULL,
    sent_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    value json NOT NULL,
    unreceived boolean DEFAULT false NOT NULL
);

COMMENT ON TABLE taskledger.task_messages IS 'Each task''s inbox. A message that is received moves to task_steps.';

COMMENT ON COLUMN taskledger.task_messages.task_id IS 'The task. Its messages are removed with it.';

COMMENT ON COLUMN taskledger.task_messages.id IS 'The order in which they were sent.';

COMMENT ON COLUMN taskledger.task_messages.sent_at IS 'When it was sent.';

COMMENT ON COLUMN taskledger.task_messages.value IS 'The message.';

COMMENT ON COLUMN taskledger.task_messages.unreceived IS 'The task has ended without receiving it.';

ALTER TABLE taskledger.task_messages ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME taskledger.task_messages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE VIEW taskledger.task_overview AS
 SELECT t.id,
    t.tool,
    t.owner,
    t.status,
    taskledger._phase(t.*) AS phase,
        CASE
            WHEN (t.queued_at IS NOT NULL) THEN COALESCE(taskledger._why_unserved(t.tool), taskledger._held_back(t.tool, t.owner, t.arguments),
            CASE
                WHEN (NOT (t.tool IN ( SELECT unnest(w.tools) AS unnest
                   FROM (taskledger.workers w
                     LEFT JOIN ( SELECT r.worker,
                            count(*) AS held
                           FROM taskledger.tasks r
                          WHERE (r.worker IS NOT NULL)
                          GROUP BY r.worker) running ON ((running.worker = w.id)))
                  WHERE ((w.alive_until > now()) AND (w.claim_error IS NULL) AND (COALESCE(running.held, (0)::bigint) < w.concurrency))))) THEN 'every slot of its workers is busy'::text
                ELSE NULL::text
            END)
            WHEN (t.waiting_for = 'diverged'::text) THEN ( SELECT d.cause
               FROM taskledger.divergences d
              WHERE (d.task_id = t.id))
            WHEN (t.waiting_for = 'earlier'::text) THEN taskledger._earlier_work(t.*)
            WHEN (t.lease_until < now()) THEN 'its worker has stopped renewing the lease'::text
            WHEN (t.has_undo OR t.has_messages OR (t.has_children AND (t.finished_at IS NOT NULL))) THEN COALESCE(taskledger._afterword(t.id),
            CASE
                WHEN t.is_error THEN 'the tool returned an error result'::text
                ELSE NULL::text
            END)
            WHEN t.is_error THEN 'the tool returned an error result'::text
            ELSE NULL::text
        END AS note,
    t.progress,
    t.total,
    t.status_message,
    t.attempt,
    t.worker,
    date_trunc('second'::text, (now() - t.created_at)) AS age,
    t.last_error,
    t.wake_at,
    t.created_at,
    t.finished_at,
    t.retry_of,
    t.parent_id,
    t.schedule,
    t.is_error,
    t.undo_of,
        CASE
            WHEN t.has_undo THEN (taskledger._latest_undo(t.id) ->> 'state'::text)
            ELSE NULL::text
        END AS undo,
        CASE
            WHEN t.has_undo THEN ((taskledger._latest_undo(t.id) ->> 'taskId'::text))::uuid
            ELSE NULL::uuid
        END AS undo_id,
        CASE
            WHEN t.has_messages THEN taskledger._unreceived(t.id)
            ELSE 0
        END AS unreceived_messages
   FROM taskledger.tasks t;

COMMENT ON VIEW taskledger.task_overview IS 'One readable row for each task.';

COMMENT ON COLUMN taskledger.task_overview.id IS 'The task.';

COMMENT ON COLUMN taskledger.task_overview.tool IS 'The name of the tool.';

COMMENT ON COLUMN taskledger.task_overview.owner IS 'The caller that it belongs to.';

COMMENT ON COLUMN taskledger.task_overview.status IS 'working, input_required, completed, failed or cancelled.';

COMMENT ON COLUMN taskledger.task_overview.phase IS 'queued, scheduled, running, backing off, sleeping, waiting for an answer, waiting for a signal, waiting for a message, waiting for children, waiting for its turn, waiting for earlier work, waiting for an outside worker, diverged, finished or expired.';

COMMENT ON COLUMN taskledger.task_overview.note IS 'Something that needs attention, such as that no live worker serves the tool, that claims fail, that every slot is busy, the pause or limit that holds it back, why it has diverged, how far its undo has got, or that it never received a message.';

COMMENT ON COLUMN taskledger.task_overview.progress IS 'The latest progress that the handler reported.';

COMMENT ON COLUMN taskledger.task_overview.total IS 'What progress counts up to.';

COMMENT ON COLUMN taskledger.task_overview.status_message IS 'The message that clients see.';

COMMENT ON COLUMN taskledger.task_overview.attempt IS 'The number of the latest attempt.';

COMMENT ON COLUMN taskledger.task_overview.worker IS 'The worker that holds it now.';

COMMENT ON COLUMN taskledger.task_overview.age IS 'The time since it was created.';

COMMENT ON COLUMN taskledger.task_overview.last_error IS 'The latest error of any attempt.';

COMMENT ON COLUMN taskledger.task_overview.wake_at IS 'When its start time, backoff, sleep or time-out is due.';

COMMENT ON COLUMN taskledger.task_overview.created_at IS 'When it was created.';

COMMENT ON COLUMN taskledger.task_overview.finished_at IS 'When its status became final.';

COMMENT ON COLUMN taskledger.task_overview.retry_of IS 'The finished task that it repeats.';

COMMENT ON COLUMN taskledger.task_overview.parent_id IS 'The task that started it.';

COMMENT ON COLUMN taskledger.task_overview.schedule IS 'The schedule that started it.';

COMMENT ON COLUMN taskledger.task_overview.is_error IS 'It ended with an error result.';

COMMENT ON COLUMN taskledger.task_overview.undo_of IS 'The task whose steps it undoes.';

COMMENT ON COLUMN taskledger.task_overview.undo IS 'undoing, undone or failed. Null if it has had nothing to undo.';

COMMENT ON COLUMN taskledger.task_overview.undo_id IS 'The latest task that undoes it.';

COMMENT ON COLUMN taskledger.task_overview.unreceived_messages IS 'How many messages it has accepted, and will never receive.';

CREATE TABLE taskledger.trees (
    task_id uuid NOT NULL,
    size integer NOT NULL
);

COMMENT ON TABLE taskledger.trees IS 'The size of each tree of tasks, which has a limit.';

COMMENT ON COLUMN taskledger.trees.task_id IS 'The task at its top.';

COMMENT ON COLUMN taskledger.trees.size IS 'How many tasks it has had, that one included.';

ALTER TABLE ONLY taskledger.migrations ALTER COLUMN id SET DEFAULT nextval('taskledger.migrations_id_seq'::regclass);

ALTER TABLE ONLY taskledger.api_keys
    ADD CONSTRAINT api_keys_hash_unique UNIQUE (hash);

ALTER TABLE ONLY taskledger.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.awaited_tools
    ADD CONSTRAINT awaited_tools_pkey PRIMARY KEY (name);

ALTER TABLE ONLY taskledger.callback_secret
    ADD CONSTRAINT callback_secret_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.callbacks
    ADD CONSTRAINT callbacks_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY taskledger.cancelled_requests
    ADD CONSTRAINT cancelled_requests_pkey PRIMARY KEY (request);

ALTER TABLE ONLY taskledger.child_outcomes
    ADD CONSTRAINT child_outcomes_pkey PRIMARY KEY (task_id, name, index);

ALTER TABLE ONLY taskledger.connection_waits
    ADD CONSTRAINT connection_waits_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.connections
    ADD CONSTRAINT connections_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (task_id, session, topic);

ALTER TABLE ONLY taskledger.divergences
    ADD CONSTRAINT divergences_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.file_chunks
    ADD CONSTRAINT file_chunks_pkey PRIMARY KEY (content_id, start);

ALTER TABLE ONLY taskledger.file_removals
    ADD CONSTRAINT file_removals_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.follow_ups
    ADD CONSTRAINT follow_ups_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.followers
    ADD CONSTRAINT followers_pkey PRIMARY KEY (task_id, session);

ALTER TABLE ONLY taskledger.hidden_tools
    ADD CONSTRAINT hidden_tools_name_server_pk PRIMARY KEY (name, server);

ALTER TABLE ONLY taskledger.hooks
    ADD CONSTRAINT hooks_pkey PRIMARY KEY (name);

ALTER TABLE ONLY taskledger.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.key_checks
    ADD CONSTRAINT key_checks_pkey PRIMARY KEY (awaited, id);

ALTER TABLE ONLY taskledger.lease_copies
    ADD CONSTRAINT lease_copies_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.ledger
    ADD CONSTRAINT ledger_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.live_attempts
    ADD CONSTRAINT live_attempts_pkey PRIMARY KEY (task_id, worker, token);

ALTER TABLE ONLY taskledger.manual_runs
    ADD CONSTRAINT manual_runs_pkey PRIMARY KEY (schedule, token);

ALTER TABLE ONLY taskledger.message_keys
    ADD CONSTRAINT message_keys_pkey PRIMARY KEY (task_id, key);

ALTER TABLE ONLY taskledger.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.plain_calls
    ADD CONSTRAINT plain_calls_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.rate_buckets
    ADD CONSTRAINT rate_buckets_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.rule_versions
    ADD CONSTRAINT rule_versions_pkey PRIMARY KEY (version);

ALTER TABLE ONLY taskledger.schedule_declarations
    ADD CONSTRAINT schedule_declarations_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);

ALTER TABLE ONLY taskledger.seals
    ADD CONSTRAINT seals_pkey PRIMARY KEY ("position");

ALTER TABLE ONLY taskledger.selection_batches
    ADD CONSTRAINT selection_batches_pkey PRIMARY KEY (selection_id, number);

ALTER TABLE ONLY taskledger.selections
    ADD CONSTRAINT selections_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.server_tools
    ADD CONSTRAINT server_tools_pkey PRIMARY KEY (server_key, name);

ALTER TABLE ONLY taskledger.servers
    ADD CONSTRAINT servers_process_name_pk PRIMARY KEY (process, name);

ALTER TABLE ONLY taskledger.sign_ins
    ADD CONSTRAINT sign_ins_pkey PRIMARY KEY (hash);

ALTER TABLE ONLY taskledger.signal_keys
    ADD CONSTRAINT signal_keys_pkey PRIMARY KEY (key);

ALTER TABLE ONLY taskledger.subscriptions
    ADD CONSTRAINT subscriptions_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.task_cards
    ADD CONSTRAINT task_cards_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.task_events
    ADD CONSTRAINT task_events_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.task_files
    ADD CONSTRAINT task_files_pkey PRIMARY KEY (task_id, name);

ALTER TABLE ONLY taskledger.task_joins
    ADD CONSTRAINT task_joins_pkey PRIMARY KEY (task_id, id);

ALTER TABLE ONLY taskledger.task_logs
    ADD CONSTRAINT task_logs_pkey PRIMARY KEY (task_id, key);

ALTER TABLE ONLY taskledger.task_messages
    ADD CONSTRAINT task_messages_pkey PRIMARY KEY (task_id, id);

ALTER TABLE ONLY taskledger.task_steps
    ADD CONSTRAINT task_steps_pkey PRIMARY KEY (task_id, kind, name);

ALTER TABLE ONLY taskledger.tasks
    ADD CONSTRAINT tasks_pkey PRIMARY KEY (id) WITH (fillfactor='30');

ALTER TABLE ONLY taskledger.tools
    ADD CONSTRAINT tools_pkey PRIMARY KEY (name);

ALTER TABLE ONLY taskledger.trees
    ADD CONSTRAINT trees_pkey PRIMARY KEY (task_id);

ALTER TABLE ONLY taskledger.webhook_posts
    ADD CONSTRAINT webhook_posts_pkey PRIMARY KEY (id);

ALTER TABLE ONLY taskledger.withdrawn_questions
    ADD CONSTRAINT withdrawn_questions_pkey PRIMARY KEY (task_id, name);

ALTER TABLE ONLY taskledger.workers
    ADD CONSTRAINT workers_pkey PRIMARY KEY (id);

CREATE UNIQUE INDEX callbacks_by_task ON taskledger.callbacks USING btree (task_id, name);

CREATE INDEX child_outcomes_failed ON taskledger.child_outcomes USING btree (latest_id) WHERE (latest_id IS NOT NULL);

CREATE INDEX deliveries_by_stream ON taskledger.deliveries USING btree (stream);

CREATE INDEX divergences_by_root ON taskledger.divergences USING btree (root_id);

CREATE INDEX file_chunks_positions ON taskledger.file_chunks USING btree (content_id) WHERE (seq IS NOT NULL);

CREATE INDEX follow_ups_by_task ON taskledger.follow_ups USING btree (task_id);

CREATE INDEX followers_by_session ON taskledger.followers USING btree (session);

CREATE INDEX idempotency_keys_by_task ON taskledger.idempotency_keys USING btree (task_id);

CREATE INDEX plain_calls_by_key ON taskledger.plain_calls USING btree (key);

CREATE INDEX rate_buckets_due ON taskledger.rate_buckets USING btree (release_at) WHERE (release_at IS NOT NULL);

CREATE INDEX schedules_due ON taskledger.schedules USING btree (next_at) WHERE (NOT paused);

CREATE INDEX seals_by_event ON taskledger.seals USING gist (int8range(first_event, last_event, '[]'::text)) WHERE (first_event IS NOT NULL);

CREATE INDEX selections_expiry ON taskledger.selections USING btree (expires_at);

CREATE INDEX signal_keys_by_expiry ON taskledger.signal_keys USING btree (expires_at);

CREATE INDEX subscriptions_by_owner ON taskledger.subscriptions USING btree (owner);

CREATE INDEX task_events_by_task ON taskledger.task_events USING btree (task_id) WITH (fillfactor='45');

CREATE INDEX task_events_by_time ON taskledger.task_events USING brin (at) WITH (autosummarize='on');

CREATE INDEX task_files_by_content ON taskledger.task_files USING btree (content_id);

CREATE INDEX task_files_resumed ON taskledger.task_files USING btree (first_task_id, name) WHERE (first_task_id IS NOT NULL);

CREATE INDEX task_steps_approvals ON taskledger.task_steps USING btree (approvers, created_at) WHERE ((approvers IS NOT NULL) AND (state = 'waiting'::text));

CREATE INDEX task_steps_by_approver ON taskledger.task_steps USING btree (settled_by, settled_at) WHERE ((approvers IS NOT NULL) AND (state = 'done'::text));

CREATE INDEX task_steps_by_key ON taskledger.task_steps USING btree (key, state) WHERE (key IS NOT NULL);

CREATE INDEX task_steps_by_root ON taskledger.task_steps USING btree (root_id) WHERE ((root_id IS NOT NULL) AND (state = 'waiting'::text));

CREATE INDEX task_steps_closed_approvals ON taskledger.task_steps USING btree (settled_at) WHERE ((approvers IS NOT NULL) AND (state <> 'waiting'::text));

CREATE INDEX task_steps_closed_by_root ON taskledger.task_steps USING btree (root_id, settled_at) WHERE ((root_id IS NOT NULL) AND (state <> 'waiting'::text));

CREATE INDEX tasks_adapter_expiry ON taskledger.tasks USING btree (((timezone('UTC'::text, created_at) + ((ttl_ms)::double precision * '00:00:00.001'::interval)))) WHERE ((deadline_at IS NULL) AND (ttl_ms IS NOT NULL));

CREATE INDEX tasks_at_rest ON taskledger.tasks USING btree (tool) WHERE ((queued_at IS NULL) AND (worker IS NULL));

CREATE INDEX tasks_by_owner ON taskledger.tasks USING btree (owner, id) WITH (fillfactor='30') WHERE (NOT expired);

CREATE INDEX tasks_by_rare_status ON taskledger.tasks USING btree (status, id) WHERE (status = ANY (ARRAY['input_required'::text, 'failed'::text, 'cancelled'::text]));

CREATE INDEX tasks_children ON taskledger.tasks USING btree (parent_id, parent_step, parent_index) WITH (fillfactor='30') WHERE (parent_id IS NOT NULL);

CREATE INDEX tasks_expired_by_owner ON taskledger.tasks USING btree (owner) WHERE expired;

CREATE INDEX tasks_expiry ON taskledger.tasks USING btree (expired, expires_at) WHERE (expires_at IS NOT NULL);

CREATE INDEX tasks_held ON taskledger.tasks USING btree (held_for) WHERE ((held_for IS NOT NULL) AND (finished_at IS NULL));

CREATE UNIQUE INDEX tasks_idempotency ON taskledger.tasks USING btree (owner, tool, idempotency_key) WHERE ((idempotency_key IS NOT NULL) AND (NOT expired));

CREATE INDEX tasks_of_adapters ON taskledger.tasks USING btree (id) WHERE (deadline_at IS NULL);

CREATE INDEX tasks_open_undos ON taskledger.tasks USING btree (owner) WHERE ((waiting_for = 'earlier'::text) OR ((undo_of IS NOT NULL) AND ((status <> 'completed'::text) OR is_error) AND (undo_closed IS NULL)));

CREATE INDEX tasks_pending ON taskledger.tasks USING btree (owner, deadline_at) WHERE ((finished_at IS NULL) AND (worker IS NULL));

CREATE INDEX tasks_queue ON taskledger.tasks USING btree (tool, owner, limit_key, priority DESC, queued_at) WHERE ((queued_at IS NOT NULL) AND (NOT suspect) AND (held_for IS NULL));

CREATE INDEX tasks_retries ON taskledger.tasks USING btree (retry_of) WHERE (retry_of IS NOT NULL);

CREATE INDEX tasks_running ON taskledger.tasks USING btree (tool, lease_token) WHERE (worker IS NOT NULL);

CREATE INDEX tasks_suspects ON taskledger.tasks USING btree (queued_at) WHERE ((queued_at IS NOT NULL) AND suspect);

CREATE INDEX tasks_timers ON taskledger.tasks USING btree (wake_at) WHERE (wake_at IS NOT NULL);

CREATE INDEX tasks_turns ON taskledger.tasks USING btree (parent_id, parent_step, parent_index) WHERE (waiting_for = 'turn'::text);

CREATE INDEX tasks_undos ON taskledger.tasks USING btree (undo_of) WHERE (undo_of IS NOT NULL);

CREATE UNIQUE INDEX tasks_unique ON taskledger.tasks USING btree (unique_key, owner, tool) WHERE ((unique_key IS NOT NULL) AND (finished_at IS NULL));

CREATE UNIQUE INDEX tasks_unique_as_sent ON taskledger.tasks USING btree (sent_key, owner, tool) WHERE ((sent_key IS NOT NULL) AND (finished_at IS NULL));

CREATE INDEX tasks_waiting ON taskledger.tasks USING btree (COALESCE(waiting_for, 'outside'::text), id) WHERE ((finished_at IS NULL) AND (worker IS NULL) AND (queued_at IS NULL));

CREATE INDEX webhook_posts_by_subscription ON taskledger.webhook_posts USING btree (subscription_id, event_id);

CREATE INDEX withdrawn_questions_approvals ON taskledger.withdrawn_questions USING btree (at) WHERE (approvers IS NOT NULL);

CREATE INDEX withdrawn_questions_by_root ON taskledger.withdrawn_questions USING btree (root_id, at) WHERE (root_id IS NOT NULL);

CREATE TRIGGER drop_unique_keys BEFORE UPDATE OF arguments, parent_step ON taskledger.tasks FOR EACH ROW WHEN (((old.unique_key IS NOT NULL) AND (((new.arguments)::text <> (old.arguments)::text) OR (new.parent_step IS NOT NULL)))) EXECUTE FUNCTION taskledger._drop_unique_keys();

CREATE TRIGGER fix_deadline BEFORE UPDATE OF deadline_at ON taskledger.tasks FOR EACH ROW WHEN (((new.deadline_at - new.created_at) < (old.deadline_at - old.created_at))) EXECUTE FUNCTION taskledger._fix_deadline();

CREATE TRIGGER guard BEFORE UPDATE ON taskledger.tasks FOR EACH ROW WHEN (((old.finished_at IS NOT NULL) OR (new.id <> old.id) OR ((new.finished_at IS NULL) AND (new.status = ANY (ARRAY['completed'::text, 'failed'::text, 'cancelled'::text]))))) EXECUTE FUNCTION taskledger._guard_task();

CREATE TRIGGER no_delete BEFORE DELETE OR TRUNCATE ON taskledger.seals FOR EACH STATEMENT EXECUTE FUNCTION taskledger._refuse('seals are append-only');

CREATE TRIGGER no_delete BEFORE DELETE ON taskledger.task_events FOR EACH STATEMENT WHEN ((current_setting('taskledger.pruning'::text, true) IS DISTINCT FROM 'on'::text)) EXECUTE FUNCTION taskledger._refuse('history is append-only, and only taskledger prune removes it');

CREATE TRIGGER no_rewrite BEFORE UPDATE OR TRUNCATE ON taskledger.task_events FOR EACH STATEMENT EXECUTE FUNCTION taskledger._refuse('history is append-only');

CREATE TRIGGER no_truncate BEFORE TRUNCATE ON taskledger.schedules FOR EACH STATEMENT EXECUTE FUNCTION taskledger._refuse('use DELETE, which the history records');

CREATE TRIGGER no_truncate BEFORE TRUNCATE ON taskledger.task_steps FOR EACH STATEMENT EXECUTE FUNCTION taskledger._refuse('use DELETE, which the history records');

CREATE TRIGGER no_truncate BEFORE TRUNCATE ON taskledger.tasks FOR EACH STATEMENT EXECUTE FUNCTION taskledger._refuse('use DELETE, which the history records');

CREATE TRIGGER note_author BEFORE INSERT OR UPDATE OF cron, time_zone, tool, arguments, owner, scopes ON taskledger.schedules FOR EACH ROW EXECUTE FUNCTION taskledger._note_schedule_author();

CREATE TRIGGER note_removal AFTER DELETE ON taskledger.task_files FOR EACH ROW EXECUTE FUNCTION taskledger._note_file_removal();

CREATE TRIGGER note_withdrawal AFTER DELETE ON taskledger.task_steps FOR EACH ROW WHEN (((old.kind = 'question'::text) AND (old.state = 'waiting'::text))) EXECUTE FUNCTION taskledger._note_withdrawal();

CREATE TRIGGER record_changes AFTER UPDATE ON taskledger.tasks REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._record_changes();

CREATE TRIGGER record_creation AFTER INSERT ON taskledger.tasks REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._record_creation();

CREATE TRIGGER record_edit AFTER UPDATE OF owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at, idempotency_key, retry_of, created_at, created_by, origin_id, parent_id, parent_step, parent_index, root_id, depth, alert_for, hook_for, undo_of, undo_closed, schedule, scheduled_at ON taskledger.tasks FOR EACH ROW EXECUTE FUNCTION taskledger._record_edit();

CREATE TRIGGER record_join AFTER INSERT ON taskledger.task_joins FOR EACH ROW EXECUTE FUNCTION taskledger._record_join();

CREATE TRIGGER record_message AFTER INSERT ON taskledger.task_messages FOR EACH ROW EXECUTE FUNCTION taskledger._record_message();

CREATE TRIGGER record_new_steps AFTER INSERT ON taskledger.task_steps REFERENCING NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._record_new_steps();

CREATE TRIGGER record_pause AFTER INSERT OR DELETE OR UPDATE OF paused ON taskledger.tools FOR EACH ROW EXECUTE FUNCTION taskledger._record_pause();

CREATE TRIGGER record_removal AFTER DELETE ON taskledger.tasks REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._record_removal();

CREATE TRIGGER record_retention AFTER INSERT OR DELETE OR UPDATE OF retention ON taskledger.ledger FOR EACH ROW EXECUTE FUNCTION taskledger._record_retention();

CREATE TRIGGER record_rules AFTER INSERT OR DELETE OR UPDATE ON taskledger.rule_versions FOR EACH ROW EXECUTE FUNCTION taskledger._record_rules();

CREATE TRIGGER record_schedule AFTER INSERT OR DELETE OR UPDATE ON taskledger.schedules FOR EACH ROW EXECUTE FUNCTION taskledger._record_schedule();

CREATE TRIGGER record_step AFTER DELETE OR UPDATE ON taskledger.task_steps FOR EACH ROW EXECUTE FUNCTION taskledger._record_step();

CREATE TRIGGER record_unreceived AFTER UPDATE ON taskledger.task_messages FOR EACH ROW WHEN ((new.unreceived AND (NOT old.unreceived))) EXECUTE FUNCTION taskledger._record_message();

CREATE TRIGGER release_on_change AFTER UPDATE OF limits ON taskledger.tools FOR EACH ROW WHEN (((old.limits IS NOT NULL) AND ((old.limits)::text IS DISTINCT FROM (new.limits)::text))) EXECUTE FUNCTION taskledger._release_on_change();

CREATE TRIGGER release_on_move BEFORE UPDATE OF tool, owner ON taskledger.tasks FOR EACH ROW WHEN (((old.held_for IS NOT NULL) AND ((new.tool <> old.tool) OR (new.owner <> old.owner)))) EXECUTE FUNCTION taskledger._release_on_move();

CREATE TRIGGER release_on_reset AFTER DELETE ON taskledger.rate_buckets FOR EACH ROW WHEN ((old.release_at IS NOT NULL)) EXECUTE FUNCTION taskledger._release_on_reset();

CREATE TRIGGER remove_lease_copy AFTER DELETE OR UPDATE ON taskledger.tasks FOR EACH ROW WHEN ((old.lease_copied AND (old.worker IS NOT NULL))) EXECUTE FUNCTION taskledger._remove_lease_copy();

CREATE TRIGGER restart BEFORE UPDATE ON taskledger.schedules FOR EACH ROW WHEN (((old.paused AND (NOT new.paused)) OR (old.cron <> new.cron) OR (old.time_zone <> new.time_zone))) EXECUTE FUNCTION taskledger._restart_schedule();

CREATE TRIGGER restore_sequences BEFORE INSERT ON taskledger.file_removals FOR EACH STATEMENT EXECUTE FUNCTION taskledger._restore_sequences();

CREATE TRIGGER restore_sequences BEFORE INSERT ON taskledger.key_checks FOR EACH STATEMENT EXECUTE FUNCTION taskledger._restore_sequences();

CREATE TRIGGER restore_sequences BEFORE INSERT ON taskledger.task_events FOR EACH STATEMENT EXECUTE FUNCTION taskledger._restore_sequences();

CREATE TRIGGER restore_sequences BEFORE INSERT ON taskledger.task_joins FOR EACH STATEMENT EXECUTE FUNCTION taskledger._restore_sequences();

CREATE TRIGGER restore_sequences BEFORE INSERT ON taskledger.task_messages FOR EACH STATEMENT EXECUTE FUNCTION taskledger._restore_sequences();

CREATE TRIGGER starts_working BEFORE INSERT ON taskledger.tasks FOR EACH ROW WHEN ((new.status <> 'working'::text)) EXECUTE FUNCTION taskledger._refuse('a task starts as working');

CREATE TRIGGER tell_root_of_answer AFTER DELETE OR UPDATE OF state ON taskledger.task_steps FOR EACH ROW WHEN (((old.root_id IS NOT NULL) AND (old.state = 'waiting'::text))) EXECUTE FUNCTION taskledger._tell_root();

CREATE TRIGGER tell_root_of_question AFTER INSERT ON taskledger.task_steps FOR EACH ROW WHEN ((new.root_id IS NOT NULL)) EXECUTE FUNCTION taskledger._tell_root();

CREATE TRIGGER then_after_end AFTER UPDATE ON taskledger.tasks REFERENCING OLD TABLE AS old_rows NEW TABLE AS new_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._after_end();

CREATE TRIGGER then_after_removal AFTER DELETE ON taskledger.tasks REFERENCING OLD TABLE AS old_rows FOR EACH STATEMENT EXECUTE FUNCTION taskledger._after_removal();

CREATE TRIGGER time_pause BEFORE INSERT OR UPDATE ON taskledger.tools FOR EACH ROW EXECUTE FUNCTION taskledger._time_pause();

ALTER TABLE ONLY taskledger.callbacks
    ADD CONSTRAINT callbacks_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.connection_waits
    ADD CONSTRAINT connection_waits_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.deliveries
    ADD CONSTRAINT deliveries_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.divergences
    ADD CONSTRAINT divergences_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.followers
    ADD CONSTRAINT followers_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.idempotency_keys
    ADD CONSTRAINT idempotency_keys_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.live_attempts
    ADD CONSTRAINT live_attempts_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.manual_runs
    ADD CONSTRAINT manual_runs_schedule_schedules_name_fk FOREIGN KEY (schedule) REFERENCES taskledger.schedules(name) ON UPDATE CASCADE ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.message_keys
    ADD CONSTRAINT message_keys_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.plain_calls
    ADD CONSTRAINT plain_calls_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.selection_batches
    ADD CONSTRAINT selection_batches_selection_id_selections_id_fk FOREIGN KEY (selection_id) REFERENCES taskledger.selections(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_cards
    ADD CONSTRAINT task_cards_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_files
    ADD CONSTRAINT task_files_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_joins
    ADD CONSTRAINT task_joins_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_logs
    ADD CONSTRAINT task_logs_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_messages
    ADD CONSTRAINT task_messages_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.task_steps
    ADD CONSTRAINT task_steps_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.trees
    ADD CONSTRAINT trees_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.webhook_posts
    ADD CONSTRAINT webhook_posts_subscription_id_subscriptions_id_fk FOREIGN KEY (subscription_id) REFERENCES taskledger.subscriptions(id) ON DELETE CASCADE;

ALTER TABLE ONLY taskledger.withdrawn_questions
    ADD CONSTRAINT withdrawn_questions_task_id_tasks_id_fk FOREIGN KEY (task_id) REFERENCES taskledger.tasks(id) ON DELETE CASCADE;

REVOKE ALL ON FUNCTION taskledger._destroy_salts(keys bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._erase_copies(ids uuid[], holders uuid[], phrases text[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._erase_events(ids bigint[]) FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._erase_tasks(ids uuid[], OUT tasks integer, OUT events integer) FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_changes() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_creation() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_edit() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_join() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_message() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_new_steps() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_pause() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_removal() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_retention() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_rules() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_schedule() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._record_step() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger._restore_sequences() FROM PUBLIC;

REVOKE ALL ON FUNCTION taskledger.prune(before timestamp with time zone, batch_size integer) FROM PUBLIC;
