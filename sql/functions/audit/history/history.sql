create or replace function taskledger.history(id uuid)
returns table (
  at timestamptz, event text, status text, attempt integer, actor text, db_user text,
  message text, detail json
)
language sql stable as $$
  select e.at, e.event, e.status, e.attempt, e.actor, e.db_user, e.message, e.detail
  from taskledger.task_events e
  where e.task_id = history.id
  order by e.id
$$;

comment on function taskledger.history is
  'A task''s events in order, even after the task is removed.';
