-- After one wide map the planner expects every task to have as many children, hence the settings.
create or replace function taskledger._tree_summary(
  task_id uuid, children integer, nodes integer, counted integer
) returns table (
  level integer, id uuid, parent_id uuid, step text, index integer, tool text, status text,
  is_error boolean, status_message text, counts json, error_results integer, below json
)
language sql stable set jit = off set enable_seqscan = off as $$
  with recursive below as materialized (select * from taskledger._count_below(task_id, counted)),
  node as (
    select 0 as level, task_id as id, '{}'::bigint[] as path
    union all
    select node.level + 1, c.id, node.path || c.place
    from node cross join lateral (
      select id, row_number() over (order by is_bad desc, created_at, parent_index) as place from (
        select id, created_at, parent_index,
          status = 'failed' or is_error or id in (select b.id from below b) as is_bad
        from taskledger.tasks where parent_id = node.id
        order by is_bad desc, status = 'input_required' desc, status = 'working' desc,
          created_at, parent_index
        limit children) as listed
    ) as c
  )
  select level, t.id, t.parent_id, t.parent_step, t.parent_index, t.tool, t.status, t.is_error,
    left(t.status_message, 200), own.counts, own.error_results,
    json_build_object('failed', coalesce(b.failed, 0), 'errorResults', coalesce(b.error_results, 0),
      'countedAll', (select counted_all from below limit 1))
  from (select * from node limit nodes) as node
  left join below b on b.id = node.id
  cross join lateral (select * from taskledger.tasks where id = node.id offset 0) as t
  cross join lateral (
    select coalesce(json_object_agg(status, tasks), '{}') as counts,
      coalesce(sum(errors) filter (where status = 'completed'), 0)::integer as error_results
    from (
      select status, count(*) as tasks, count(*) filter (where is_error) as errors
      from taskledger.tasks where parent_id = t.id group by status) as by_status
  ) as own
  order by path
$$;

comment on function taskledger._tree_summary(uuid, integer, integer, integer) is
  'Internal: the top of a task''s tree, with each listed task''s children counted by status, and the failures below it.';
