create or replace function taskledger.retry(id uuid) returns uuid
language sql
return taskledger._retry(id, false, false);

comment on function taskledger.retry(uuid) is
  'Starts a new task like a finished one, and returns its id.';

create or replace function taskledger.retry(id uuid, resume boolean) returns uuid
language sql
return taskledger._retry(id, resume, resume);

comment on function taskledger.retry(uuid, boolean) is
  'With resume => true, the new task keeps the stored steps, answers and finished children, and runs again what ended the task. Resuming twice returns the same task.';
