-- A lane is the queued tasks of one tool, owner and limit key. Each costs one index probe, however
-- deep it is, and a tool with nothing queued costs nothing. A row with no share only gives retry_ms.
-- `priority` and `queued_at` are those of the lane's last task.
create or replace function taskledger._open_lanes(
  tool_names text[], turns jsonb, wanted integer, skip_locked boolean
)
returns table (
  tool text, owner text, key text, priority integer, queued_at timestamptz, share integer,
  rooms jsonb, retry_ms float8
)
language plpgsql as $$
declare
  policy record;
  next record;
begin
  select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
  where t.queued_at is not null and not t.suspect and t.held_for is null
  order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

  while next.tool is not null loop
    tool := next.tool;
    owner := next.owner;
    key := next.limit_key;
    priority := next.priority;
    queued_at := next.queued_at;
    if tool = any (tool_names) then
      select p.paused, taskledger._limits_of(p) as limits into policy
      from taskledger.tools p where p.name = tool;
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and (t.tool, t.owner, t.limit_key) < (_open_lanes.tool, _open_lanes.owner, key)
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;

      if policy.paused then
        null;
      elsif policy.limits is null and next.tool is distinct from tool then
        -- The tool's only lane.
        share := wanted;
        return next;
      else
        return query
        select tool, l.owner, l.key, l.priority, l.queued_at,
          case when l.room > 0 then
            -- An even part of what is wanted, with the remainder going to the first lanes.
            least(l.room, (wanted - l.turn) / count(*) filter (where l.room > 0) over () + 1)::integer
          end,
          l.rooms, l.retry_ms
        from taskledger._walk_lanes(
          tool, policy.limits, _open_lanes.owner, turns -> tool ->> 0, turns -> tool ->> 1, wanted,
          skip_locked) as l;
      end if;
    end if;

    if next.tool = tool then
      select t.tool, t.owner, t.limit_key, t.priority, t.queued_at into next from taskledger.tasks t
      where t.queued_at is not null and not t.suspect and t.held_for is null
        and t.tool < _open_lanes.tool
      order by t.tool desc, t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
    end if;
  end loop;
end $$;

comment on function taskledger._open_lanes is
  'Internal: the lanes that a claim may take from, and how much from each.';
