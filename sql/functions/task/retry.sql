create or replace function taskledger.retry(id uuid) returns uuid
language sql
return taskledger._retry(id, false, false, null);

comment on function taskledger.retry(uuid) is
  'Starts a new task like a finished one, and returns its id.';

create or replace function taskledger.retry(id uuid, resume boolean) returns uuid
language sql
return taskledger._retry(id, resume, resume, null);

comment on function taskledger.retry(uuid, boolean) is
  'With resume => true, the new task keeps the stored steps, answers and finished children, and runs again what ended the task. Resuming twice returns the same task. It is refused if other calls followed the failure.';

create or replace function taskledger.retry(id uuid, resume boolean, from_step text) returns uuid
language sql
return taskledger._retry(id, resume, resume, from_step);

comment on function taskledger.retry(uuid, boolean, text) is
  'Resumes with what was stored before the step or wait named, and runs that and all after it again.';
