-- The caller holds the children's rows.
create or replace function taskledger._adopt(
  parent taskledger.tasks, name text, indexes integer[], children uuid[]
) returns void
language plpgsql set jit = off set enable_seqscan = off as $$
declare
  root uuid := coalesce(parent.root_id, parent.id);
  family uuid[] := array(
    with recursive awaited (id) as (
      select unnest(children)
      union all
      select c.id from awaited cross join lateral (
        select t.id from taskledger.tasks t
        where t.parent_id = awaited.id and t.parent_step is not null and t.finished_at is null offset 0
      ) as c
    )
    select id from awaited);
begin
  update taskledger.tasks t
  set parent_id = parent.id, parent_step = name, parent_index = c.index, root_id = root,
    depth = coalesce(parent.depth, 0) + 1
  from unnest(children, indexes) as c (id, index) where t.id = c.id;
  update taskledger.tasks t set root_id = root
  where t.id = any (family) and t.root_id is distinct from root;
  update taskledger.task_steps s set root_id = root
  where s.task_id = any (family) and s.kind = 'question' and s.state = 'waiting';

  -- The new ancestors of a diverged task get back only the time that it stays diverged from now on.
  update taskledger.divergences d
  set root_id = root, (held_ids, deadlines) = (
    select d.held_ids || array_agg(w.id), d.deadlines || array_agg(w.deadline_at - (now() - d.since))
    from taskledger._awaiting(parent.id) w)
  where d.task_id = any (family);
  insert into taskledger.follow_ups (task_id) values (root);
end $$;

comment on function taskledger._adopt(taskledger.tasks, text, integer[], uuid[]) is
  'Internal: makes unfinished tasks the children that a call or map waits for.';
