-- A child's question is shown as the child's id, a slash and its name, so that names do not
-- collide.
create or replace function taskledger._questions(id uuid)
returns table (
  task_id uuid, name text, shown_name text, message text, request json, approvers text,
  created_at timestamptz
)
language sql stable as $$
  select s.task_id, s.name, s.name, s.message, s.request, s.approvers, s.created_at
  from taskledger.task_steps s
  where s.task_id = _questions.id and s.kind = 'question' and s.state = 'waiting'
  union all
  select s.task_id, s.name, s.task_id || '/' || s.name, s.message, s.request, s.approvers,
    s.created_at
  from taskledger.task_steps s
  where s.root_id = _questions.id and s.state = 'waiting'
    and (select t.finished_at is null from taskledger.tasks t where t.id = s.task_id)
$$;

comment on function taskledger._questions is
  'Internal: the open questions of a task, and of the children that it waits for.';
