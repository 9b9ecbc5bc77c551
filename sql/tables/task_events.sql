alter index taskledger.task_events_by_task set (fillfactor = 45);

comment on table taskledger.task_events is
  'The history. Triggers write it, it outlives the tasks, and only taskledger.prune() removes any.';
comment on column taskledger.task_events.id is 'The order of the events of one task.';
comment on column taskledger.task_events.task_id is
  'The task. Null on the event of a prune, a pause, a schedule, or a change of the retention or the rules.';
comment on column taskledger.task_events.at is 'When it happened.';
comment on column taskledger.task_events.event is
  'created, joined, started, resumed, waiting, woken, released, diverged, proceeded, retrying, lease_lapsed, status_changed, completed, failed, cancelled, expired, removed, updated, edited, step_began, step_saved, step_ended_late, step_failed, step_kept, patched, withdrawn, message_sent, received, message_unreceived, step_edited, step_removed, asked, answered, signalled, timed_out, paused, unpaused, scheduled, unscheduled, skipped, retention_changed, rules_changed, pruned or erased.';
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
  'On "created", the tasks whose data this one was given: its parent, the task that it retries, and the one whose failure or event it is for. Erasure follows them. The sealed message names the same tasks.';
