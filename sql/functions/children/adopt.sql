create or replace function taskledger._adopt(parent taskledger.tasks, name text, index integer, child uuid)
returns void
language plpgsql as $$
declare
  root uuid := coalesce(parent.root_id, parent.id);
  family uuid[] := array(
    with recursive awaited (id) as (
      select child
      union all
      select c.id from awaited join taskledger.tasks c on c.parent_id = awaited.id
      where c.parent_step is not null and c.finished_at is null
    )
    select id from awaited);
begin
  update taskledger.tasks t
  set parent_id = parent.id, parent_step = name, parent_index = index, root_id = root,
    depth = coalesce(parent.depth, 0) + 1
  where t.id = child;
  update taskledger.tasks t set root_id = root where t.id = any (family) and t.id <> child;
  update taskledger.task_steps s set root_id = root
  where s.task_id = any (family) and s.kind = 'question' and s.state = 'waiting';
  insert into taskledger.follow_ups (task_id) values (root);
end $$;

comment on function taskledger._adopt is
  'Internal: makes an unfinished task the child that a call or map waits for.';
