create or replace function taskledger._resume_refusal(id uuid) returns text
language plpgsql stable set jit = off as $$
declare
  refusal text;
begin
  select format(
    'The task cannot be resumed: its failure in "%s" was followed by "%s", which a resume would not take back. Resume it from a step, to run that step and all after it again, or retry it from the start.',
    s.name, array_to_string(s.next_calls, '", "'))
  into refusal
  from taskledger.task_steps s
  where s.task_id = id and s.blamed and s.next_calls is not null
  limit 1;
  if found then
    return refusal;
  end if;

  select format('The task cannot be resumed, since the task %s that called it %s. To run it even so, resume it from a step, or retry it.', w.parent_id, reason)
  into refusal
  from taskledger._awaiting(id) w
  left join taskledger.task_steps s
    on (s.task_id, s.kind, s.name) = (w.parent_id, 'children', w.parent_step)
  cross join lateral (
    select case
      when s.next_calls is not null
        then format('has gone on from its failure with "%s"', array_to_string(s.next_calls, '", "'))
      when s.state = 'waiting' and s.request ->> 'mode' = 'settled' and s.task_id in (
          select t.id from taskledger.tasks t where t.id = s.task_id and t.finished_at is null)
        then 'is still running, and will be told of its failure'
      when exists (
          select from taskledger.tasks r
          where r.retry_of = w.parent_id and (r.origin_id is null or r.from_step is not null))
        then 'has been started again'
    end
  ) as why (reason)
  where w.parent_step is not null and reason is not null
  limit 1;
  return refusal;
end $$;

comment on function taskledger._resume_refusal is
  'Internal: why a task cannot be resumed where it failed, or null if it can.';
