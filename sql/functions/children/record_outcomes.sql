-- Returns the parents, each of which has a new row in follow_ups.
create or replace function taskledger._record_outcomes(children uuid[], unstarted boolean[])
returns uuid[]
language plpgsql as $$
declare
  parents uuid[];
begin
  with child as materialized (
    select t.*, ended.unstarted
    from unnest(children, unstarted) as ended (id, unstarted)
    cross join lateral (
      select t.id, t.parent_id, t.parent_step, t.parent_index, t.status, t.result,
        t.origin_id, t.has_children,
        taskledger._call_hash(t.tool, t.arguments, t.parent_id) as call_hash,
        case when t.status <> 'completed' or t.is_error
          then coalesce(t.status_message, 'It gave no reason') end as failure
      from taskledger.tasks t where t.id = ended.id offset 0
    ) as t
  ),
  copied as (
    insert into taskledger.child_outcomes (
      task_id, child_id, index, name, status, failure, result, call_hash, latest_id, origin_id,
      had_journal
    )
    select parent_id, id, parent_index, parent_step, status, failure, result, call_hash,
      case when failure is not null then id end,
      case when failure is not null then coalesce(origin_id, id) end,
      case when failure is not null then has_children or exists (
        select from taskledger.task_steps s
        where s.task_id = child.id and s.kind not in ('defaults', 'patch') and s.state <> 'again'
          and not (s.blamed and s.next_calls is null)) end
    from child
    -- The parent may have been removed.
    where parent_id = any (array(
      select p.id from taskledger.tasks p
      where p.id = any (array(select distinct parent_id from child))))
    on conflict do nothing
  ),
  noted as (
    insert into taskledger.follow_ups (task_id, name, finished, freed, failed_index)
    select parent_id, parent_step, count(*), count(*) filter (where child.unstarted is not true),
      min(parent_index) filter (where failure is not null)
    from child group by parent_id, parent_step
    returning task_id
  )
  select array_agg(task_id) into parents from noted;
  return parents;
end $$;

comment on function taskledger._record_outcomes is
  'Internal: copies finished children''s outcomes to their parents.';
