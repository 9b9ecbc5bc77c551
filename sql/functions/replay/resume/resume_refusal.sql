create or replace function taskledger._resume_refusal(id uuid) returns text
language sql stable
return (
  select format(
    'The task cannot be resumed: its failure in "%s" was followed by "%s", which a resume would not take back. Resume it from a step, to run that step and all after it again, or retry it from the start.',
    s.name, array_to_string(s.next_calls, '", "'))
  from taskledger.task_steps s
  where s.task_id = id and s.blamed and s.next_calls is not null
  limit 1);

comment on function taskledger._resume_refusal is
  'Internal: why a task cannot be resumed where it failed, or null if it can.';
