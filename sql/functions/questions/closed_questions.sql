create or replace view taskledger.closed_questions as
select s.task_id, s.root_id, s.name, taskledger._first_name(s.name, s.request) as first_name,
  s.approvers, t.owner,
  case s.state when 'done' then 'answered' else 'timed_out' end as outcome,
  s.settled_at as closed_at, s.settled_by as answered_by, s.value as answer
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.kind = 'question' and s.state <> 'waiting'
union all
select s.task_id, s.root_id, s.name, taskledger._first_name(s.name, s.request), s.approvers, t.owner,
  case when s.wake_at <= coalesce(t.finished_at, now()) then 'timed_out' else t.status end,
  least(s.wake_at, t.finished_at), null, null
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.kind = 'question' and s.state = 'waiting' and (s.wake_at <= now() or t.finished_at is not null)
union all
select w.task_id, w.root_id, w.name, w.first_name, w.approvers, t.owner, 'withdrawn', w.at, null, null
from taskledger.withdrawn_questions w
join taskledger.tasks t on t.id = w.task_id
where not exists (
  select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (w.task_id, 'question', w.name));

comment on view taskledger.closed_questions is 'The questions that can no longer be answered, and why.';
comment on column taskledger.closed_questions.task_id is 'The task that asked.';
comment on column taskledger.closed_questions.root_id is
  'For a child''s question, the task that the client waited for.';
comment on column taskledger.closed_questions.name is 'The question''s name.';
comment on column taskledger.closed_questions.first_name is
  'The name given to ctx.elicit. It differs if the question was asked again after a refused answer.';
comment on column taskledger.closed_questions.approvers is 'The scope of its approvers, if it had any.';
comment on column taskledger.closed_questions.owner is 'The task''s owner.';
comment on column taskledger.closed_questions.outcome is
  'answered, timed_out, withdrawn by the handler, or the status in which the task ended first.';
comment on column taskledger.closed_questions.closed_at is 'When it closed.';
comment on column taskledger.closed_questions.answered_by is 'Who answered.';
comment on column taskledger.closed_questions.answer is 'The answer''s action and content.';
