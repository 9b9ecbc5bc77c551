-- After one wide map the planner expects every task to have as many children, hence the settings.
create or replace function taskledger._tree_summary(task_id uuid, children integer, nodes integer)
returns table (
  level integer, id uuid, parent_id uuid, step text, index integer, tool text, status text,
  is_error boolean, status_message text, counts json
)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive node as (
    select 0 as level, task_id as id, '{}'::bigint[] as path
    union all
    select node.level + 1, c.id, node.path || c.place
    from node cross join lateral (
      select id, row_number() over (order by created_at, parent_index) as place from (
        select id, created_at, parent_index from taskledger.tasks where parent_id = node.id
        order by status = 'failed' or is_error desc, status = 'input_required' desc,
          status = 'working' desc, created_at, parent_index
        limit children) as listed
    ) as c
  )
  select level, t.id, t.parent_id, t.parent_step, t.parent_index, t.tool, t.status, t.is_error,
    left(t.status_message, 200),
    (select coalesce(json_object_agg(status, tasks), '{}') from (
      select status, count(*) as tasks from taskledger.tasks where parent_id = t.id
      group by status) as counted)
  from (select * from node limit nodes) as node
  cross join lateral (select * from taskledger.tasks where id = node.id offset 0) as t
  order by path
$$;

comment on function taskledger._tree_summary is
  'Internal: the top of a task''s tree, with each listed task''s children counted by status.';
