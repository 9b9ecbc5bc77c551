-- `earlier` is the index of the child that has the item's tool and arguments. Equal items each get
-- one of their own, and those that succeeded go first.
create or replace function taskledger._match_children(id uuid, name text, tool text, arguments text[])
returns table (index integer, earlier integer)
language plpgsql stable set jit = off set enable_nestloop = off as $$
#variable_conflict use_variable
begin
  return query
  with item as (
    select a.n::integer - 1 as place, taskledger._call_hash(tool, a.given::json, id) as hash
    from unnest(arguments) with ordinality as a (given, n)
  ),
  child as (
    -- An outcome from release 0.2.0 may have no hash, and is then matched by its index.
    select o.index as place, coalesce(o.call_hash, case
        when count(*) over () = cardinality(arguments) then same.hash end) as hash,
      o.failure is not null as failed
    from taskledger.child_outcomes o left join item same on same.place = o.index
    where (o.task_id, o.name) = (id, name)
    union all
    select c.parent_index, taskledger._call_hash(c.tool, c.arguments, id), false
    from taskledger.tasks c
    where (c.parent_id, c.parent_step) = (id, name) and c.finished_at is null
  )
  select i.place, c.place
  from (select *, row_number() over (partition by hash order by place) as nth from item) as i
  join (
    select *, row_number() over (partition by hash order by failed, place < 0, place) as nth from child
  ) as c using (hash, nth);
end $$;

comment on function taskledger._match_children is
  'Internal: finds the child that an earlier run made for each item of a call or map.';
