-- A resume copies failed outcomes too, but they count only if it also copied the call's entry.
create or replace function taskledger._kept_children(resumed_id uuid)
returns table (id uuid, name text, index integer)
language sql stable as $$
  select o.child_id, o.name, o.index from taskledger.child_outcomes o
  where o.task_id = resumed_id and o.index >= 0
    and (select t.parent_id is distinct from resumed_id from taskledger.tasks t where t.id = o.child_id)
    and (o.failure is null or (
      select true from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (resumed_id, 'children', o.name)))
$$;

comment on function taskledger._kept_children is
  'Internal: the children of earlier tasks whose outcomes a resumed task has kept.';
