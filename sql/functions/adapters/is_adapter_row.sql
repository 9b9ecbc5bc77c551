-- A missing deadline is not enough: a task inserted by hand has none either, and a worker runs it.
create or replace function taskledger._is_adapter_row(task taskledger.tasks) returns boolean
language sql immutable as $$
  select task.deadline_at is null and task.created_by is not null and task.attempt = 0
    and (task.finished_at is not null or task.waiting_for is not distinct from 'outside')
$$;

comment on function taskledger._is_adapter_row is
  'Internal: whether drizzleTaskAdapter made this row, whose TTL then counts from creation.';
