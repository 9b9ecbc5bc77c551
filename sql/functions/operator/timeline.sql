create or replace function taskledger._bar(state text, since timestamptz, until timestamptz) returns json
language sql stable
return json_build_object('state', state,
  'from', date_part('epoch', since) * 1000, 'to', date_part('epoch', greatest(since, until)) * 1000);

comment on function taskledger._bar is
  'Internal: one bar of a timeline, with its times in milliseconds since 1970.';

-- Of more than `at_most` stretches, neighbours are joined under the state of the longest. The
-- totals stay exact.
create or replace function taskledger._time_spent(id uuid, at_most integer, out bars json, out totals json)
language sql stable set jit = off set enable_seqscan = off as $$
  with change as (
    select e.id, e.event, e.at, lead(e.event) over w as next, lead(e.at) over w as next_at
    from taskledger.task_events e
    where e.task_id = _time_spent.id and e.event in ('created', 'started', 'resumed', 'waiting',
      'woken', 'released', 'diverged', 'proceeded', 'retrying', 'lease_lapsed')
    window w as (order by e.id)
  ),
  stretch as (
    select c.at, greatest(c.at, coalesce(c.next_at, t.finished_at, now())) as until,
      ntile(at_most) over (order by c.id) as part,
      case
        when c.event in ('started', 'resumed') then 'running'
        when c.event in ('waiting', 'diverged') then 'waiting'
        when c.event = 'retrying' then 'backing off'
        -- Only a task that was not in the queue is woken.
        when c.next = 'woken' or (c.next is null and t.finished_at is null and t.queued_at is null)
          then case c.event when 'lease_lapsed' then 'backing off' else 'waiting' end
        else 'queued'
      end as state
    from change c, taskledger.tasks t where t.id = _time_spent.id
  )
  select
    (select coalesce(json_agg(bar order by part), '[]') from (
      select part, taskledger._bar((array_agg(state order by until - at desc))[1], min(at), max(until)) as bar
      from stretch group by part) as joined),
    (select coalesce(json_object_agg(state, ms), '{}') from (
      select state, date_part('epoch', sum(until - at)) * 1000 as ms from stretch group by state) as summed)
$$;

comment on function taskledger._time_spent is
  'Internal: when a task was queued, running, waiting and backing off, by its history.';

-- With up to `at_most` steps, waits and children, each gets a row. With more, only `at_most` / 3
-- do: those that failed, are unfinished or took longest. The rest are merged into rows between
-- them.
create or replace function taskledger._timeline(id uuid, at_most integer)
returns table (
  kind text, name text, last_name text, child_id uuid, count integer, failed integer, state text, bars json
)
language sql stable set jit = off set enable_seqscan = off as $$
  with task as materialized (
    select t.created_at, coalesce(t.finished_at, now()) as until,
      case when t.finished_at is null then 'waiting' else 'unfinished' end as open
    from taskledger.tasks t where t.id = _timeline.id
  ),
  entry as materialized (
    select s.kind, s.name, s.state, s.started_at, s.created_at, s.settled_at, s.later_tries,
      s.blamed or s.next_calls is not null as went_wrong
    from taskledger.task_steps s
    where s.task_id = _timeline.id
      and s.kind in ('step', 'failure', 'sleep', 'signal', 'question', 'message', 'children')
  ),
  try (name, state, since, until) as materialized (
    select name, case kind when 'step' then 'done' else 'failed' end,
      -- A ctx.transaction began at settled_at. For a step from 0.1.0, settled_at is only when its
      -- write began, so a gap under 100 ms is ignored.
      coalesce(started_at, case when kind = 'step' and settled_at < created_at - interval '100 ms'
        then settled_at end, created_at), created_at
    from entry where kind in ('step', 'failure')
    union all
    select name, 'failed', later_tries[n], later_tries[n + 1]
    from entry, generate_series(1, cardinality(later_tries), 2) as n where later_tries is not null
    union all
    select name, 'backing off', task.until, task.until
    from entry, task where kind = 'failure' and state = task.open
    union all
    select r.name, 'running', r.since, now() from taskledger.running_steps r where r.task_id = _timeline.id
  ),
  child as not materialized (
    select c.id, c.tool, c.parent_step, c.parent_index, c.status, c.created_at,
      c.status = 'failed' or c.is_error as has_failed, coalesce(c.finished_at, now()) as until
    from taskledger.tasks c where c.parent_id = _timeline.id
  ),
  -- The others can have no row of their own, and are only counted.
  notable_child as materialized (
    select * from child order by has_failed desc, until - created_at desc, parent_index limit at_most + 1
  ),
  item (kind, name, child_id, place, state, has_failed, since, until, count, failed) as (
    select 'step', name, null::uuid, null::integer, (array_agg(state order by until desc))[1],
      bool_or(state = 'failed'), min(since), max(until), 1, null::bigint
    from try group by name
    union all
    select kind, name, null, null,
      case when state = 'waiting' then task.open when went_wrong then 'failed' else replace(state, '_', ' ') end,
      went_wrong, entry.created_at, coalesce(settled_at, task.until), 1, null
    from entry, task
    where kind not in ('step', 'failure')
      -- Children have rows of their own, unless they are removed or belong to an earlier task.
      and (kind <> 'children' or (select true from child where parent_step = entry.name limit 1) is null)
    union all
    select 'child', coalesce(parent_step || '[' || parent_index || '] ', '') || tool, c.id, parent_index,
      case when status = 'completed' and has_failed then 'error result' else status end,
      has_failed, created_at, until, 1, null
    from notable_child c
    union all
    select 'children', '', null, null, 'several', false, min(created_at), max(until), count(*),
      count(*) filter (where has_failed)
    from child where child.id not in (select c.id from notable_child c) having count(*) > 0
  ),
  own as materialized (
    select item.*, item.until < task.created_at and child_id is null and state <> 'several' as is_copied from item, task
  ),
  ranked as (
    select *, count(*) over () <= at_most or row_number() over (
      order by state = 'several', state in ('running', 'waiting', 'backing off') desc, state in ('failed', 'error result') desc,
        has_failed desc, until - since desc, place) <= at_most / 3 as is_alone
    from own where not is_copied
  ),
  placed as (
    select *, kind = 'child' or state = 'several' as is_child, row_number() over w as nth, count(*) filter (where is_alone) over w as after
    from ranked window w as (order by since, place, name, child_id)
  ),
  lane as (
    select case when count(*) = 1 then min(kind) when is_child then 'children' else 'calls' end as kind,
      (array_agg(name order by nth))[1] as name, (array_agg(name order by nth desc))[1] as last_name,
      case count(*) when 1 then min(child_id::text)::uuid end as child_id, sum(count) as count,
      sum(coalesce(failed, (state in ('failed', 'error result'))::integer)) as failed,
      case count(*) when 1 then min(state) else 'several' end as state,
      min(since) as since, max(until) as until, min(nth) as nth
    from placed group by is_alone, is_child, case when is_alone or not is_child then after end
  )
  select kind, name, last_name, child_id, count::integer, failed::integer, state, bars from (
    select kind, name, last_name, child_id, count, failed, state, nth, coalesce(case
      when kind = 'step' then (
        select json_agg(taskledger._bar(try.state, try.since, try.until) order by try.until)
        from try where try.name = lane.name)
      when kind = 'child' then (
        select bars from taskledger._time_spent(child_id, 20) where json_array_length(bars) > 0)
    end, json_build_array(taskledger._bar(state, greatest(since, task.created_at), lane.until))) as bars
    from lane, task
    union all
    select 'copied', '', '', null, count(*), 0, 'done', 0, '[]' from own where is_copied having count(*) > 0
  ) as lanes order by nth
$$;

comment on function taskledger._timeline is
  'Internal: the rows of a task''s timeline.';
