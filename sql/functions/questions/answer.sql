-- `approving` is the approvers' scope, which the server has checked, or null for an owner's
-- question. `by` is the name that the handler gets, if that differs from the actor.
create or replace function taskledger._answer(
  id uuid, name text, value json, approving text, by text default null
) returns boolean
language plpgsql as $$
declare
  question record;
begin
  select q.task_id, q.name into question from taskledger._questions(id) q
  where q.shown_name = _answer.name;
  if not found or (taskledger._lock_task(question.task_id)).finished_at is not null then
    return false;
  end if;
  -- Under the lock, since a worker may be turning the question into one for approvers.
  perform from taskledger.task_steps s
  where (s.task_id, s.kind, s.name) = (question.task_id, 'question', question.name)
    and s.approvers is not distinct from approving;
  if not found then
    return false;
  end if;
  perform taskledger._hint('changed', id);
  return taskledger._end_wait(question.task_id, 'question', question.name, value, by);
end $$;

comment on function taskledger._answer is
  'Internal: records the answer to a question of a task, or of a child that it waits for.';
