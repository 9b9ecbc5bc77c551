create or replace function taskledger.cancel(id uuid) returns boolean
language sql
return taskledger._end_task(id, 'cancelled', 'The task was cancelled');

comment on function taskledger.cancel is
  'Cancels a task, and aborts its handler. Returns false if it had already finished.';
