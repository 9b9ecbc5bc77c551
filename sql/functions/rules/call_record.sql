-- Going back through earlier tasks, `resumed` turns false at the first plain retry. A parent that
-- runs its call again gets a new child, so the same call in the parent's earlier tasks counts too,
-- and so on up the tree.
create or replace function taskledger._earlier_starts_of(task taskledger.tasks)
returns table (id uuid, resumed boolean)
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  if task.retry_of is null and task.parent_step is null then
    return query select task.id, true;
    return;
  end if;
  return query
  with recursive chain (id, resumed) as (
    values (task.id, true)
    union all
    select t.retry_of, c.resumed and t.origin_id is not null
    from chain c cross join lateral (
      select * from taskledger.tasks t where t.id = c.id and t.retry_of is not null offset 0) as t
  )
  select c.id, c.resumed from chain c
  union
  select twin.id, c.resumed
  from taskledger._earlier_starts_of((select p from taskledger.tasks p where p.id = task.parent_id)) c
  cross join lateral (
    select t.id from taskledger.tasks t
    where (t.parent_id, t.parent_step, t.parent_index) = (c.id, task.parent_step, task.parent_index)
      and t.tool = task.tool and t.arguments::text = task.arguments::text offset 0) as twin
  where c.id <> task.parent_id;
end $$;

comment on function taskledger._earlier_starts_of is
  'Internal: a task, and the earlier tasks that made the same call.';

-- It reads the earlier tasks too, since a resume from a step leaves entries out of the journal.
create or replace function taskledger._call_record(task_id uuid) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
declare
  task taskledger.tasks := (select t from taskledger.tasks t where t.id = task_id);
begin
  return (
    with calls as materialized (select * from taskledger._earlier_starts_of(task)),
    entries as materialized (
      select c.resumed, s.* from calls c cross join lateral (
        select * from taskledger.task_steps s where s.task_id = c.id offset 0) as s
    )
    select json_build_object(
      'byHandler', exists (
        select from calls c
        where (select t.parent_id from taskledger.tasks t where t.id = c.id) is not null),
      'byClient', exists (
        select from calls c where (
          select true from taskledger.task_events e
          where e.task_id = c.id and e.event = 'created' and e.actor = e.owner limit 1)),
      'steps', array(
        select e.name from entries e where (e.task_id, e.kind, e.state) = (task.id, 'step', 'done')),
      'refusal', (
        select e.value from entries e
        where e.resumed and (e.kind, e.name, e.state) = ('step', 'refusal', 'done') limit 1),
      'approvals', array(
        select json_build_object('resumed', e.resumed, 'name', e.name, 'approvers', e.approvers,
          'answer', e.value, 'by', e.settled_by)
        -- An operator's sign-in to a shared server has approvers too.
        from entries e where e.kind = 'question' and e.approvers is not null and e.name like 'approval%'
        order by e.created_at)));
end $$;

comment on function taskledger._call_record is
  'Internal: what the rules need to know of a call to another server: who made it, and what was decided.';
