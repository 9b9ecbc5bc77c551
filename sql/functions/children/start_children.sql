-- The step's row is written with the children, under the parent's lock, so they are made once.
-- After a resume a child that succeeded is kept, and any other is itself resumed. `mode` is call,
-- map, settled or start. Returns false if the lease is lost or the row is locked.
create or replace function taskledger._start_children(
  id uuid, worker text, token integer, name text, mode text, tool text, arguments text[],
  concurrency integer, traceparent text
) returns boolean
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  parent taskledger.tasks;
  awaited boolean := mode <> 'start';
  total integer := cardinality(arguments);
  made uuid[];
  resumed uuid[];
  left_to_do integer;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  elsif exists (select from taskledger._entry(id, 'children', name)) then
    return true;
  end if;
  parent := taskledger._lock_task(id);
  perform taskledger._check_child(parent, name, tool);
  if parent.has_children then
    -- A ctx.race may have withdrawn earlier children of this name. They are ended first.
    perform taskledger._cancel_children(id, name, wait => true);
    delete from taskledger.follow_ups f where (f.task_id, f.name) = (id, name);
  end if;

  with missing as (
    select a.given, a.n - 1 as index, earlier.id as retry_of,
      coalesce(earlier.origin_id, earlier.id) as origin_id, row_number() over (order by a.n) as turn
    from unnest(arguments) with ordinality as a (given, n)
    left join lateral (
      select o.child_id, o.failure from taskledger.child_outcomes o
      where parent.has_children and (o.task_id, o.name, o.index) = (id, name, a.n::integer - 1)
      offset 0
    ) as o on true
    left join lateral (
      select t.id, t.origin_id from taskledger.tasks t where t.id = o.child_id offset 0
    ) as earlier on true
    where o.child_id is null or o.failure is not null
  )
  select array_agg(t.id), array_agg(t.retry_of) into made, resumed
  from taskledger._insert_tasks((
    select json_agg(request) from (
      select tool, m.given as arguments, case when awaited then name end as step,
        case when awaited then m.index end as index, m.turn > concurrency as "awaitsTurn",
        m.retry_of as "retryOf", m.origin_id as "originId", traceparent
      from missing m order by m.turn
    ) as request), parent => parent) as t;

  if parent.has_children then
    perform taskledger._copy_journal(r.earlier, r.child)
    from unnest(resumed, made) as r (earlier, child) where r.earlier is not null;
    delete from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.failure is not null;
  end if;

  left_to_do := case when awaited then coalesce(cardinality(made), 0) else 0 end;
  insert into taskledger.task_steps
    (task_id, kind, name, state, message, request, value, children_left, settled_at)
  values (id, 'children', name, case left_to_do when 0 then 'done' else 'waiting' end,
    case when mode in ('map', 'settled') then taskledger._count_of(total - left_to_do, total)
      else format('Waiting for the child task "%s"', name) end,
    json_build_object('tool', tool, 'mode', mode, 'count', total),
    case when not awaited then to_json(made[1]) end,
    left_to_do, case left_to_do when 0 then now() end);
  update taskledger.tasks t set has_children = true where t.id = id and awaited and not t.has_children;
  return true;
end $$;

comment on function taskledger._start_children is
  'Internal: makes the children of one ctx.call, ctx.map or ctx.start.';
