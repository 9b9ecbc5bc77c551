-- `resumed` are those of `ids` that have an origin_id. Only they can have kept any children.
create or replace function taskledger._children_of(ids uuid[], resumed uuid[])
returns table (id uuid, parent_id uuid, status text, is_error boolean, is_resumed boolean, is_kept boolean)
language sql stable as $$
  select t.id, t.parent_id, t.status, t.is_error, t.origin_id is not null, false
  from taskledger.tasks t where t.parent_id = any (ids)
  union all
  select t.id, keeper.id, t.status, t.is_error, t.origin_id is not null, true
  from unnest(resumed) as keeper (id)
  cross join lateral (select k.id from taskledger._kept_children(keeper.id) k offset 0) as kept
  cross join lateral (select * from taskledger.tasks k where k.id = kept.id offset 0) as t
$$;

comment on function taskledger._children_of is
  'Internal: the next level of a tree, with the children that a resume has kept.';
