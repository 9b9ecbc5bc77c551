create or replace function taskledger._unless_asking(task taskledger.tasks, message text)
returns text
language sql immutable
return case when task.status = 'working' and task.asked_at is null then message else task.status_message end;

comment on function taskledger._unless_asking is
  'Internal: a task''s new status message, unless its present one shows an open question.';
