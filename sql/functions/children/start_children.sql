-- The step's row is written with the children, under the parent's lock, so they are made once.
-- After a resume a child that succeeded is kept, and any other is itself resumed, or retried if it
-- was undone. `mode` is call, map, settled or start.
-- Returns false if the lease is lost or the row is locked.
create or replace function taskledger._start_children(
  id uuid, worker text, token integer, name text, mode text, tool text, arguments text[],
  digest text, call_seq integer, concurrency integer, traceparent text, max_tree_size integer
) returns boolean
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  parent taskledger.tasks;
  awaited boolean := mode <> 'start';
  total integer := cardinality(arguments);
  has_earlier boolean := false;
  adopted integer := 0;
  finished boolean[];
  failed integer[];
  successors uuid[];
  made uuid[];
  resumed uuid[];
  left_to_do integer;
begin
  if not taskledger._lock_lease(id, worker, token) then
    return false;
  elsif (
    select s.request ->> 'digest' = digest from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, 'children', name)
  ) then
    return true;
  end if;
  parent := taskledger._lock_task(id);
  if parent.root_id is not null and taskledger._is_abandoned(parent.parent_id, parent.parent_step) then
    perform taskledger._cancel_abandoned(array[id]);
    return false;
  end if;
  -- A tree whose top has been removed starts again from here.
  parent.tree_id := coalesce((
    select t.id from taskledger.tasks t where t.id = coalesce(parent.tree_id, parent.root_id)), id);
  perform taskledger._check_child(parent, name, tool);
  -- An operator has let the task proceed with another call under this name.
  delete from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'children', name);
  if parent.has_children then
    -- A proceed or a ctx.race may have left earlier children of this name. Cancel them first.
    perform taskledger._cancel_children(id, name, wait => true);
    delete from taskledger.follow_ups f where (f.task_id, f.name) = (id, name);
    has_earlier := awaited and exists (
      select from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name));
  end if;

  if has_earlier then
    -- A resume of a child locks it before its outcome, so this does too.
    perform from taskledger.tasks t
    where t.id = any (array(
      select o.latest_id from taskledger.child_outcomes o where (o.task_id, o.name) = (id, name)))
    order by t.id for no key update;
    perform taskledger._move_outcomes(id, name, tool, arguments);
    perform taskledger._catch_up(id, name);
    select array_agg(s.index), array_agg(s.task), array_agg(s.finished),
      count(*) filter (where not s.finished)
    into failed, successors, finished, adopted
    from taskledger._successors(id, name) s;
    perform taskledger._adopt(parent, name, array_agg(s.index), array_agg(s.task))
    from unnest(failed, successors, finished) as s (index, task, is_finished)
    where not s.is_finished having count(*) > 0;
  else
    -- Check early, or in a full tree every parent would create its children before being refused.
    perform taskledger._check_tree(tree.task_id, name, tree.size + total, max_tree_size)
    from taskledger.trees tree where tree.task_id = parent.tree_id;
  end if;

  with missing as (
    select a.given, a.n - 1 as index, earlier.id as retry_of,
      case when earlier.is_undone is not true
        then coalesce(earlier.origin_id, earlier.id, o.origin_id) end as origin_id,
      row_number() over (order by a.n) + adopted as turn
    from unnest(arguments) with ordinality as a (given, n)
    left join lateral (
      select o.child_id, o.failure, o.origin_id from taskledger.child_outcomes o
      where has_earlier and (o.task_id, o.name, o.index) = (id, name, a.n::integer - 1)
      offset 0
    ) as o on true
    left join unnest(failed, successors, finished) as s (index, task, is_finished)
      on s.index = a.n - 1
    left join lateral (
      select t.id, t.origin_id, taskledger._is_undone(t) as is_undone
      from taskledger.tasks t where t.id = s.task offset 0
    ) as earlier on true
    where (o.child_id is null or o.failure is not null) and s.is_finished is not false
  )
  select array_agg(t.id), array_agg(case when t.origin_id is not null then t.retry_of end)
  into made, resumed
  from taskledger._insert_tasks((
    select json_agg(request) from (
      select tool, m.given as arguments, case when awaited then name end as step,
        case when awaited then m.index end as index, m.turn > concurrency as "awaitsTurn",
        m.retry_of as "retryOf", m.origin_id as "originId", traceparent
      from missing m order by m.turn
    ) as request), parent => parent) as t;

  if awaited and (parent.undo_waits or (parent.has_undo and exists (
    select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (id, 'began', name))))
  then
    update taskledger.tasks t set undo_waits = true where t.id = any (made);
  end if;

  if has_earlier then
    perform taskledger._copy_journal(r.earlier, r.child)
    from unnest(resumed, made) as r (earlier, child) where r.earlier is not null;
    delete from taskledger.child_outcomes o
    where (o.task_id, o.name) = (id, name) and o.failure is not null and o.index >= 0;
  end if;

  left_to_do := case when awaited then coalesce(cardinality(made), 0) + adopted else 0 end;
  insert into taskledger.task_steps
    (task_id, kind, name, state, message, request, value, children_left, settled_at, call_seq)
  values (id, 'children', name, case left_to_do when 0 then 'done' else 'waiting' end,
    case when mode in ('map', 'settled') then taskledger._count_of(total - left_to_do, total)
      else format('Waiting for the child task "%s"', name) end,
    json_build_object('tool', tool, 'mode', mode, 'count', total, 'digest', digest),
    case when not awaited then to_json(made[1]) end,
    left_to_do, case left_to_do when 0 then now() end, call_seq);
  update taskledger.tasks t set has_children = true where t.id = id and awaited and not t.has_children;
  perform taskledger._grow_tree(parent.tree_id, name, coalesce(cardinality(made), 0), max_tree_size);
  return true;
end $$;

comment on function taskledger._start_children(
  uuid, text, integer, text, text, text, text[], text, integer, integer, text, integer
) is
  'Internal: makes the children of one ctx.call, ctx.map or ctx.start.';
