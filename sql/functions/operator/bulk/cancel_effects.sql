create or replace function taskledger._cancel_effects(
  ids uuid[], out children integer, out undos integer, out awaited integer
)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive ending as (
    select t.id, t.has_children, t.has_undo, false as is_child from taskledger.tasks t where t.id = any (ids)
    union all
    select c.* from ending cross join lateral (
      select t.id, t.has_children, t.has_undo, true from taskledger.tasks t
      where t.parent_id = ending.id and t.parent_step is not null and t.finished_at is null offset 0
    ) as c
    where ending.has_children
  )
  select count(*) filter (where is_child)::integer, count(*) filter (where has_undo)::integer,
    (select count(*)::integer from taskledger.tasks t where t.id = any (ids) and t.parent_step is not null)
  from ending
$$;

comment on function taskledger._cancel_effects is
  'Internal: how many descendants a cancel of these tasks takes along, how many undos it starts, and how many of them a parent waits for.';
