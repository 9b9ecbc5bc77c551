-- A claim reads past each lane that a rate holds back, so thousands of them would slow every claim.
-- Their tasks leave the queue's index until the rate is about to have room. That costs two writes
-- for each task each time, so it is skipped if a bucket has more tasks than seconds to wait.
create or replace function taskledger._set_aside(tool text, limits jsonb, lanes jsonb) returns void
language plpgsql as $$
declare
  -- Counting a deep lane at every claim would cost more than reading past it.
  deepest constant integer := case when random() < 0.02 then 1000 else 20 end;
  ids uuid[];
  buckets text[];
begin
  select array_agg(task), array_agg(seen.bucket) into ids, buckets
  from (
    select l.bucket, lane.ids, most, sum(cardinality(lane.ids)) over (partition by l.bucket) as sharing
    from jsonb_to_recordset(lanes) as l (owner text, key text, bucket text, until timestamptz)
    cross join least(floor(date_part('epoch', l.until - now())), deepest) as most
    cross join lateral (
      select array(
        select t.id from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (_set_aside.tool, l.owner, l.key)
          and t.queued_at is not null and not t.suspect and t.held_for is null
        limit most + 1) as ids
      offset 0
    ) as lane
  ) as seen
  cross join unnest(seen.ids) as task
  where seen.sharing <= seen.most;

  -- The lock makes a change of the limits wait, and then release these tasks too.
  if ids is null or not exists (
    select from taskledger.tools p where p.name = tool and taskledger._limits_of(p) = _set_aside.limits
    for share skip locked)
  then
    return;
  end if;

  -- Release them early, or a lane that stayed in the index would take their turn.
  with due as (
    update taskledger.rate_buckets b set release_at = least(b.release_at, l.until - interval '500 ms')
    from (
      select bucket, min(until) as until
      from jsonb_to_recordset(lanes) as l (bucket text, until timestamptz)
      where bucket = any (buckets) group by bucket
    ) as l
    where b.id = l.bucket
    returning b.id
  )
  update taskledger.tasks t set held_for = held.bucket
  from unnest(ids, buckets) as held (id, bucket)
  cross join lateral (
    select q.ctid as row_id from taskledger.tasks q where q.id = held.id and q.queued_at is not null
    for no key update skip locked
  ) as locked
  where t.ctid = locked.row_id and held.bucket in (select id from due);
end $$;

comment on function taskledger._set_aside is
  'Internal: takes the tasks of lanes that wait for a rate out of the claim''s way.';
