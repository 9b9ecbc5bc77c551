create or replace function taskledger._note_withdrawal() returns trigger
language plpgsql as $$
begin
  -- When a question is deleted with its task, no task is found here.
  insert into taskledger.withdrawn_questions (task_id, name, first_name, root_id, approvers, at)
  select t.id, old.name, taskledger._first_name(old.name, old.request), old.root_id, old.approvers,
    now()
  from taskledger.tasks t where t.id = old.task_id
  on conflict (task_id, name) do update
  set root_id = excluded.root_id, approvers = excluded.approvers, at = excluded.at;
  return null;
end $$;

comment on function taskledger._note_withdrawal is
  'Internal: notes a question that has left the journal without an answer.';

create or replace trigger note_withdrawal after delete on taskledger.task_steps
for each row when (old.kind = 'question' and old.state = 'waiting')
execute function taskledger._note_withdrawal();
