create or replace function taskledger.fail(id uuid, message text) returns boolean
language sql
return taskledger._end_task(id, 'failed', message);

comment on function taskledger.fail is
  'Fails a task with a message. Returns false if it had already finished.';
