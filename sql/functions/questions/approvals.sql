create or replace view taskledger.approvals as
select s.task_id, s.root_id, s.name, s.approvers, s.message, t.tool, t.owner,
  s.created_at as asked_at, s.wake_at as closes_at, s.request, t.parent_step, t.parent_index
from taskledger.task_steps s
join taskledger.tasks t on t.id = s.task_id
where s.approvers is not null and s.state = 'waiting'
  and (s.wake_at is null or s.wake_at > now()) and t.finished_at is null;

comment on view taskledger.approvals is 'The open questions that wait for an approver.';
comment on column taskledger.approvals.task_id is 'The task that asks.';
comment on column taskledger.approvals.root_id is
  'For a child''s question, the task that the client waits for.';
comment on column taskledger.approvals.name is 'The name given to ctx.elicit.';
comment on column taskledger.approvals.approvers is 'The scope of those who may answer.';
comment on column taskledger.approvals.message is 'The question.';
comment on column taskledger.approvals.tool is 'The task''s tool.';
comment on column taskledger.approvals.owner is
  'The task''s owner, who may not answer. Nor may those in tasks.started_by.';
comment on column taskledger.approvals.asked_at is 'When it was asked.';
comment on column taskledger.approvals.closes_at is 'When it times out, if it does.';
comment on column taskledger.approvals.request is
  'The question with its form, and the arguments of a call to another server.';
comment on column taskledger.approvals.parent_step is 'For a child, its name in its parent.';
comment on column taskledger.approvals.parent_index is 'For a child, its place in a map.';
