-- Each owner's first task goes before any owner's second. Lanes that share a limit share its room.
create or replace function taskledger._share_out(lanes jsonb, wanted integer, last_owner text)
returns jsonb
language plpgsql as $$
begin
  return (
    with candidate as (
      select l.*,
        row_number() over (partition by l.owner order by head.priority desc, head.queued_at) as round
      from jsonb_to_recordset(lanes) as l (
        name text, tool text, owner text, key text, priority integer, start timestamptz,
        share integer, rooms jsonb)
      cross join lateral (
        select t.priority, t.queued_at from taskledger.tasks t
        where (t.tool, t.owner, t.limit_key) = (l.tool, l.owner, l.key)
          and t.queued_at >= l.start and not t.suspect and t.held_for is null
        order by t.priority desc, t.queued_at
        limit l.share
      ) as head
    ),
    ranked as materialized (
      select *, row_number() over (order by round, owner >= last_owner, owner desc) as place
      from candidate
    ),
    past_limit as (
      select place from (
        select place, room.value::integer as room,
          row_number() over (partition by room.key order by place) as taken
        from ranked, jsonb_each_text(ranked.rooms) as room
      ) as counted
      where taken > room
    ),
    shared as (
      select name, tool, owner, key, priority, start, count(*) as share
      from (
        select * from ranked where place not in (select place from past_limit)
        order by place limit wanted
      ) as best
      group by name, tool, owner, key, priority, start
    )
    select jsonb_agg(shared order by owner >= last_owner, owner desc, key desc) from shared);
end $$;

comment on function taskledger._share_out is
  'Internal: divides a claim among lanes that compete.';
