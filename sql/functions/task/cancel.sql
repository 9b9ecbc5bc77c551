create or replace function taskledger.cancel(id uuid) returns boolean
language plpgsql as $$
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

comment on function taskledger.cancel is
  'Cancels a task, and aborts its handler. Returns false if it had already finished. An undo is refused.';
