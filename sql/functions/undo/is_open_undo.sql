-- The condition is spelled as in the index tasks_open_undos, so that the planner uses it.
create or replace function taskledger._is_open_undo(t taskledger.tasks) returns boolean
language sql stable
return t.undo_of is not null and (t.status <> 'completed' or t.is_error) and t.undo_closed is null;

comment on function taskledger._is_open_undo is
  'Internal: whether a task is an undo that is unfinished, or has failed and waits for an operator.';
