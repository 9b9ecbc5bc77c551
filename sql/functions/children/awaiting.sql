create or replace function taskledger._awaiting(id uuid)
returns table (id uuid, parent_id uuid, parent_step text, deadline_at timestamptz)
language sql stable as $$
  with recursive line as (
    select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
    where t.id = _awaiting.id
    union all
    select p.* from line cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.deadline_at from taskledger.tasks t
      where t.id = line.parent_id and line.parent_step is not null offset 0
    ) as p
  )
  select * from line
$$;

comment on function taskledger._awaiting is
  'Internal: a task, and the ancestors that wait or waited for it.';
