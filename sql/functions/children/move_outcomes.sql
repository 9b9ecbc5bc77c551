-- An outcome whose item is gone gets a negative index, and is kept in case the item comes back.
create or replace function taskledger._move_outcomes(id uuid, name text, tool text, arguments text[])
returns void
language plpgsql set jit = off set enable_nestloop = off as $$
#variable_conflict use_variable
declare
  indexes integer[];
  earlier integer[];
begin
  select array_agg(m.index), array_agg(m.earlier) into indexes, earlier
  from taskledger._match_children(id, name, tool, arguments) m;
  if exists (
    select from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.call_hash is null
      and o.index not in (select unnest(earlier))
  ) then
    raise exception 'The items of "%" have changed, and its earlier children were removed, so it is not known which of them have run. Resume from "%" to run them all.',
      name, name using errcode = 'TL400';
  end if;

  -- The window makes the delete finish before the insert begins, so no two indexes collide.
  with taken as (
    delete from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name) returning o.*
  )
  insert into taskledger.child_outcomes (
    task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
    had_journal
  )
  select id, t.child_id, coalesce(m.index, -row_number() over (order by t.child_id)), name, t.status,
    t.failure, t.result, t.call_hash, t.latest_id, t.origin_id, t.had_journal
  from taken t left join unnest(indexes, earlier) as m (index, earlier) on m.earlier = t.index;
end $$;

comment on function taskledger._move_outcomes is
  'Internal: gives each outcome of a resumed call or map the index that its item has now.';
