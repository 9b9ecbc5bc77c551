-- What \d+ and \df+ show in psql.

comment on schema taskledger is
  'Durable MCP tasks. Start with task_overview, queue_stats and history(id). Functions whose names begin with _ are internal.';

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
  'It may have killed a worker, so it runs apart from other suspects.';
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
  'What a parked task waits for: sleep, signal, answer or outside.';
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

comment on table taskledger.task_events is
  'The history. Triggers write it, it outlives the tasks, and only taskledger.prune() removes any.';
comment on column taskledger.task_events.id is 'The order of the events of one task.';
comment on column taskledger.task_events.task_id is 'The task. Null on a "pruned" event.';
comment on column taskledger.task_events.at is 'When it happened.';
comment on column taskledger.task_events.event is
  'created, started, resumed, waiting, woken, released, retrying, lease_lapsed, status_changed, completed, failed, cancelled, expired, removed, updated, edited, step_saved, step_edited, step_removed, asked, answered, signalled, timed_out or pruned.';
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

comment on table taskledger.task_steps is
  'What a replay reads: a task''s stored steps, sleeps, signals and questions.';
comment on column taskledger.task_steps.task_id is 'The task. Its steps are removed with it.';
comment on column taskledger.task_steps.kind is 'step, sleep, signal or question.';
comment on column taskledger.task_steps.name is 'The name that the handler gave it.';
comment on column taskledger.task_steps.state is 'waiting, done or timed_out.';
comment on column taskledger.task_steps.message is 'What the status message says while it waits.';
comment on column taskledger.task_steps.request is 'The message and schema of a question.';
comment on column taskledger.task_steps.value is
  'The value of a step or a signal, or the answer to a question.';
comment on column taskledger.task_steps.created_at is 'When it was first recorded.';
comment on column taskledger.task_steps.wake_at is 'When a sleep ends or a wait times out.';
comment on column taskledger.task_steps.settled_at is 'When it stopped waiting.';

comment on table taskledger.tools is
  'Each task tool''s policy, as the process that started last defined it. Null means the default.';
comment on column taskledger.tools.name is 'The name of the tool.';
comment on column taskledger.tools.max_attempts is
  'How many attempts a task gets. The default is 3.';
comment on column taskledger.tools.backoff_ms is
  'The pause after a first failure, which then doubles. The default is a second.';
comment on column taskledger.tools.deadline_ms is
  'How long a task may stay unfinished. The default is 7 days.';
comment on column taskledger.tools.ttl_ms is
  'How long a finished task can be read. The default is a day.';
comment on column taskledger.tools.poll_interval_ms is
  'How often clients are asked to poll. The default is a second.';
comment on column taskledger.tools.priority is
  'The priority of a task that is given none. The default is 0.';
comment on column taskledger.tools.concurrency is
  'The most attempts that may run at once, across all workers.';
comment on column taskledger.tools.runs_on_worker is 'False for a tool that runs its own work.';

comment on table taskledger.workers is
  'The workers that are running, or stopped without notice in the last hour.';
comment on column taskledger.workers.id is 'Its host, its process id and a random part.';
comment on column taskledger.workers.tools is 'The tools that it runs.';
comment on column taskledger.workers.concurrency is 'How many attempts it runs at once.';
comment on column taskledger.workers.started_at is 'When it started.';
comment on column taskledger.workers.alive_until is 'It counts as live until then.';

comment on table taskledger.api_keys is 'API keys. A key itself is never stored.';
comment on column taskledger.api_keys.id is 'The public part of the key.';
comment on column taskledger.api_keys.hash is 'The SHA-256 of the whole key.';
comment on column taskledger.api_keys.owner is 'Whose tasks it reaches.';
comment on column taskledger.api_keys.scopes is 'What it may do.';
comment on column taskledger.api_keys.created_at is 'When it was made.';
comment on column taskledger.api_keys.expires_at is 'When it stops working. Null is never.';
comment on column taskledger.api_keys.revoked_at is 'When it was revoked.';

comment on table taskledger.followers is
  'Which 2025 MCP session is told of which task. It grants no access.';
comment on column taskledger.followers.task_id is 'The task.';
comment on column taskledger.followers.session is 'The session.';
comment on column taskledger.followers.progress_token is
  'The token that its progress notifications carry.';

comment on table taskledger.deliveries is
  'Which of a session''s streams carries a question or a status, so that none is sent twice at once.';
comment on column taskledger.deliveries.task_id is 'The task.';
comment on column taskledger.deliveries.session is 'The session.';
comment on column taskledger.deliveries.topic is 'The status, or one question.';
comment on column taskledger.deliveries.stream is 'The stream that carries it.';
comment on column taskledger.deliveries.held_until is
  'When another stream may take over, unless this is renewed.';

comment on table taskledger.migrations is 'The migrations that have been applied.';
comment on column taskledger.migrations.id is 'The order in which they were applied.';
comment on column taskledger.migrations.hash is 'The SHA-256 of the file.';
comment on column taskledger.migrations.created_at is
  'The time stamp that identifies the migration.';

comment on view taskledger.task_overview is 'One readable row for each task.';
comment on column taskledger.task_overview.id is 'The task.';
comment on column taskledger.task_overview.tool is 'The name of the tool.';
comment on column taskledger.task_overview.owner is 'The caller that it belongs to.';
comment on column taskledger.task_overview.status is
  'working, input_required, completed, failed or cancelled.';
comment on column taskledger.task_overview.phase is
  'queued, scheduled, running, backing off, sleeping, waiting for an answer, waiting for a signal, waiting for an outside worker, finished or expired.';
comment on column taskledger.task_overview.note is
  'Something that needs attention, such as that no live worker serves the tool.';
comment on column taskledger.task_overview.progress is
  'The latest progress that the handler reported.';
comment on column taskledger.task_overview.total is 'What progress counts up to.';
comment on column taskledger.task_overview.status_message is 'The message that clients see.';
comment on column taskledger.task_overview.attempt is 'The number of the latest attempt.';
comment on column taskledger.task_overview.worker is 'The worker that holds it now.';
comment on column taskledger.task_overview.age is 'The time since it was created.';
comment on column taskledger.task_overview.last_error is 'The latest error of any attempt.';
comment on column taskledger.task_overview.wake_at is
  'When its start time, backoff, sleep or time-out is due.';
comment on column taskledger.task_overview.created_at is 'When it was created.';
comment on column taskledger.task_overview.finished_at is 'When its status became final.';
comment on column taskledger.task_overview.retry_of is 'The finished task that it repeats.';

comment on view taskledger.queue_stats is 'Each tool''s queue.';
comment on column taskledger.queue_stats.tool is 'The name of the tool.';
comment on column taskledger.queue_stats.depth is 'Tasks that are ready and have no worker yet.';
comment on column taskledger.queue_stats.running is 'Tasks that a worker holds.';
comment on column taskledger.queue_stats.waiting is
  'Tasks that wait for a time, an answer, a signal or an outside worker.';
comment on column taskledger.queue_stats.oldest_wait is
  'How long the oldest ready task has waited.';
comment on column taskledger.queue_stats.recent_completions is 'Tasks completed in the last hour.';
comment on column taskledger.queue_stats.recent_failures is 'Tasks failed in the last hour.';
comment on column taskledger.queue_stats.live_workers is 'Workers that serve the tool now.';

-- By name, which covers each form of an overloaded function.
do $$
declare
  target record;
begin
  for target in
    select p.oid::regprocedure as signature,
      case when name ^@ '_' then format('Internal: %s.', said) else said end as said
    from (values
      ('submit', 'Queues a task in the current transaction and returns its id. The worker checks the arguments. A repeated idempotency_key returns the earlier task.'),
      ('complete', 'Completes a task with a tool result, a string or a number. Returns false if it had already finished.'),
      ('fail', 'Fails a task with a message. Returns false if it had already finished.'),
      ('cancel', 'Cancels a task, and aborts its handler. Returns false if it had already finished.'),
      ('signal', 'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.'),
      ('retry', 'Starts a new task like a finished one, and returns its id.'),
      ('history', 'A task''s events in order, even after the task is removed.'),
      ('readable', 'A payload as jsonb, for querying. U+0000 and half an emoji, which jsonb rejects, become U+FFFD.'),
      ('prune', 'Removes one batch of events from before a time, except those of unfinished tasks, and records that. Returns how many.'),
      ('_new_id', 'a new task id'),
      ('_ms', 'milliseconds as an interval'),
      ('_as_result', 'a string or a number as a text result'),
      ('_guard_task', 'keeps a final task final, and completes the row of one that finishes'),
      ('_refuse', 'refuses the statement that fired it'),
      ('_actor', 'the name that the history gives to this transaction'),
      ('_record_creation', 'writes the events of new tasks'),
      ('_record_changes', 'writes the events of changes in state'),
      ('_record_edit', 'writes the event of a change made by hand'),
      ('_record_removal', 'writes the events of removed tasks'),
      ('_record_step', 'writes the events of steps, signals and questions'),
      ('_hint', 'wakes the processes that listen'),
      ('_policy', 'a tool''s policy, with the defaults'),
      ('_insert_tasks', 'creates a batch of tasks'),
      ('_count_unfinished', 'counts an owner''s unfinished tasks, up to a bound'),
      ('_submit', 'creates one task, under an idempotency key or a limit'),
      ('_lock_task', 'locks a task, or raises that there is none'),
      ('_end_task', 'gives a task a final status'),
      ('_set_status', 'records how outside work is going'),
      ('_is_result', 'whether a value is a tool result'),
      ('_read', 'tasks as their owners may see them'),
      ('_holds', 'the fence, which tells whether an attempt still holds its task'),
      ('_lock_attempt', 'locks a task if the attempt still holds it'),
      ('_save_step', 'stores a step''s value'),
      ('_open_questions', 'the status message of a task that waits for answers'),
      ('_park', 'frees a task from its worker until a wait ends'),
      ('_wake', 'queues a parked task again'),
      ('_settle', 'records an answer or a signal'),
      ('_wake_due', 'wakes the tasks whose time has come'),
      ('_lanes', 'shares a claim among tools and owners'),
      ('_claim', 'leases a batch of tasks to a worker'),
      ('_lock_held', 'locks a held task, unless someone else has it locked'),
      ('_lost_leases', 'the leases that a worker no longer holds'),
      ('_renew', 'renews a batch of leases'),
      ('_report_progress', 'stores a batch of progress reports'),
      ('_complete_attempts', 'stores a batch of results'),
      ('_use_up_attempt', 'schedules a retry, or fails the task'),
      ('_fail_attempt', 'records that a handler threw'),
      ('_recover_leases', 'takes tasks back from dead workers'),
      ('_apply_deadlines', 'fails overdue tasks'),
      ('_apply_retention', 'marks expired tasks, and removes old ones')
    ) as comments (name, said)
    join pg_proc p on p.proname = name and p.pronamespace = 'taskledger'::regnamespace
  loop
    execute format('comment on function %s is %L', target.signature, target.said);
  end loop;
end $$;
