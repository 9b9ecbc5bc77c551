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
  'When it fails if it is still unfinished. Null on a task made by drizzleTaskAdapter, which counts the TTL from creation.';
comment on column taskledger.tasks.finished_at is 'When the status became final.';
comment on column taskledger.tasks.expires_at is
  'When it disappears for MCP clients. It is set when the task finishes.';
comment on column taskledger.tasks.progress is 'The latest progress that the handler reported.';
comment on column taskledger.tasks.total is 'What progress counts up to, if that is known.';
comment on column taskledger.tasks.progress_at is 'When progress was last reported.';
comment on column taskledger.tasks.worker is 'The worker that holds it now.';
comment on column taskledger.tasks.waiting_for is
  'What a parked task waits for: sleep, signal, answer, message, children, its turn in a map, a step''s backoff, retry_after, an outside worker, earlier work that must stop or be undone first, or, when it has diverged, code that fits.';
comment on column taskledger.tasks.last_error is 'The latest error of any attempt.';
comment on column taskledger.tasks.created_by is
  'The actor that created it, unless that was plain SQL.';
comment on column taskledger.tasks.started_by is
  'The operators who scheduled, ran, retried or resumed it, or a task that it stems from. They cannot approve it.';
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
comment on column taskledger.tasks.hook_for is 'For a hook''s task, the task whose event it is for.';
comment on column taskledger.tasks.alert_for is
  'The failed task for which onFailure started this one, or an ancestor of it.';
comment on column taskledger.tasks.schedule is
  'The schedule that started it.';
comment on column taskledger.tasks.scheduled_at is
  'The time that its schedule started it for.';
comment on column taskledger.tasks.traceparent is
  'The W3C trace context that its attempts continue.';
comment on column taskledger.tasks.asked_at is
  'Set while its status message shows open questions or a divergence, its own or its children''s: when the first began.';
comment on column taskledger.tasks.from_step is
  'The step or wait from which this resume was told to start again.';
comment on column taskledger.tasks.lease_copied is
  'It has run a repeatable read or serializable transaction, so lease_copies may have its lease.';
comment on column taskledger.tasks.has_undo is
  'It has begun a step that has an undo, so a bad end starts a task that undoes it.';
comment on column taskledger.tasks.undo_of is
  'The task whose steps this one undoes.';
comment on column taskledger.tasks.undo_waits is
  'It works for a ctx.call that has an undo, which must not start while its code runs.';
comment on column taskledger.tasks.sent_key is
  'For a unique tool, a hash of the arguments that it goes by, as they were sent. An equal start joins this task.';
comment on column taskledger.tasks.unique_key is
  'The same after the schema''s defaults and without what it strips, if the start came through a process that has the tool.';
comment on column taskledger.tasks.has_messages is 'A message has been sent to it.';
comment on column taskledger.tasks.undo_closed is
  'On an undo that has failed: it has been retried, or an operator has given it up.';
comment on column taskledger.tasks.deadline_credit is
  'Seconds still to be added to deadline_at, less the total time that its tool has ever been paused. Null if the deadline was set by its tool or by hand.';
comment on column taskledger.tasks.clock_stopped_at is
  'While it is parked: since when that time is left out of its deadline.';
comment on column taskledger.tasks.tree_id is
  'Its topmost ancestor, whether or not that waits for it.';
comment on column taskledger.tasks.reported_steps is
  'The steps that a run was last seen in. The view running_steps has those that it is still in.';
comment on column taskledger.tasks.held_for is
  'The row of rate_buckets that it waits for. Claims do not look at the task meanwhile.';
comment on column taskledger.tasks.edits is
  'How often an edit or an erasure has changed what its handler would see in a replay.';
