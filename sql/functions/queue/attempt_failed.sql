create or replace function taskledger._attempt_failed(task taskledger.tasks, message text)
returns text
language sql stable
return taskledger._unless_asking(task, format('Attempt %s failed: %s', task.attempt, message));

comment on function taskledger._attempt_failed is
  'Internal: the status message of a task that will be tried again.';
