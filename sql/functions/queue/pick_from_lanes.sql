-- `ready` is when each picked task became ready, and `marks` is where each lane was left. `blocked`
-- is true if a lane gave nothing, because its rows are locked or were just claimed.
create or replace function taskledger._pick_from_lanes(
  lanes jsonb, out picked tid[], out ready timestamptz[], out marks jsonb, out blocked boolean
)
language plpgsql as $$
declare
  lane record;
begin
  marks := '{}';
  blocked := false;
  for lane in
    select l.name, taken.*
    from jsonb_to_recordset(lanes) as l (
      name text, tool text, owner text, key text, priority integer, start timestamptz, share integer)
    cross join lateral (
      select array_agg(head.ctid) as picked, array_agg(head.ready) as ready,
        max(head.queued_at) filter (where head.priority = l.priority) as mark
      from (
        select t.ctid, t.priority, t.queued_at, taskledger._ready_since(t.queued_at, t.updated_at) as ready
        from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
        order by t.priority desc, t.queued_at
        limit l.share
        for no key update skip locked
      ) as head
    ) as taken
  loop
    picked := picked || lane.picked;
    ready := ready || lane.ready;
    marks := marks || jsonb_build_object(lane.name, lane.mark);
    blocked := blocked or lane.picked is null;
  end loop;
end $$;

comment on function taskledger._pick_from_lanes is
  'Internal: locks each lane''s share of tasks.';
