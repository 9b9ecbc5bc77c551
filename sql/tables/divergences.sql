comment on table taskledger.divergences is
  'A row for each task that is in the phase diverged.';
comment on column taskledger.divergences.task_id is 'The task.';
comment on column taskledger.divergences.since is 'When it diverged.';
comment on column taskledger.divergences.strayed is
  'Its handler went on while it was parked. Otherwise a replay did not fit its journal.';
comment on column taskledger.divergences.cause is 'What was expected, and what the handler did.';
comment on column taskledger.divergences.held_ids is
  'The task, and those that wait for it. Their deadlines do not run.';
comment on column taskledger.divergences.deadlines is 'Their deadlines when it diverged.';
comment on column taskledger.divergences.root_id is
  'For a child, the task whose status message tells its client.';
