-- The owner is told of a question for approvers, and is not asked, so the task stays working.
create or replace function taskledger._status_from_questions(
  id uuid, out status text, out message text, out asked_at timestamptz
)
language plpgsql stable as $$
begin
  select
    case when bool_or(q.approvers is null) then 'input_required' else 'working' end,
    nullif(concat_ws(' | ',
      (select 'The task has diverged. ' || d.cause from taskledger.divergences d
        where d.task_id = id),
      'Waiting for an answer: ' || string_agg(q.message, ' | ') filter (where q.approvers is null),
      string_agg('Waiting for approval by someone else with the scope ' || q.approvers || ': '
        || q.message, ' | ')), ''),
    min(q.created_at)
  into status, message, asked_at
  from (
    select * from taskledger._questions(id) q order by q.approvers is not null, q.created_at limit 10
  ) as q;
end $$;

comment on function taskledger._status_from_questions is
  'Internal: the status and message that a task''s open questions, or its divergence, give it.';
