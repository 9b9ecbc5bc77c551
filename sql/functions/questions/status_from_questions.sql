-- The owner is told of a question for approvers, and is not asked, so the task stays working.
create or replace function taskledger._status_from_questions(
  id uuid, out status text, out message text, out asked_at timestamptz
)
language plpgsql stable as $$
declare
  diverged record;
begin
  select d.since,
    case d.task_id when id then 'The task has diverged. '
      else format('Its child task %s has diverged. ', d.task_id) end || d.cause as message
  into diverged
  from (
    select * from taskledger.divergences d where d.task_id = id
    union all
    (select * from taskledger.divergences d where d.root_id = id limit 1)
  ) as d limit 1;

  select
    case when bool_or(q.approvers is null) then 'input_required' else 'working' end,
    nullif(concat_ws(' | ',
      diverged.message,
      'Waiting for an answer: ' || string_agg(q.message, ' | ') filter (where q.approvers is null),
      string_agg('Waiting for approval by someone else with the scope ' || q.approvers || ': '
        || q.message, ' | ')), ''),
    least(min(q.created_at), diverged.since)
  into status, message, asked_at
  from (
    select * from taskledger._questions(id) q order by q.approvers is not null, q.created_at limit 10
  ) as q;
end $$;

comment on function taskledger._status_from_questions is
  'Internal: the status and message that a task''s open questions, or a divergence, give it.';
