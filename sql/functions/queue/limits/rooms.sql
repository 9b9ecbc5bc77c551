-- A rate is kept as one time per key (GCRA): each start moves it on by perMs / rate, and it may be
-- ahead of the clock by `burst` starts. retry_ms says when a rate next has room.
create or replace function taskledger._rooms(limits jsonb, running jsonb, owner text, key text)
returns table (bucket text, "by" text, room integer, retry_ms float8, rule jsonb)
language plpgsql as $$
declare
  step_ms float8;
  ahead_ms float8;
  rate_room integer;
begin
  for rule in select jsonb_array_elements(limits) loop
    "by" := rule ->> 'by';
    bucket := taskledger._bucket(rule ->> 'id', taskledger._key_by("by", owner, key));
    room := (rule ->> 'concurrency')::integer - coalesce((running ->> bucket)::integer, 0);
    retry_ms := null;
    if rule ? 'rate' and (room > 0 or room is null) then
      step_ms := (rule ->> 'perMs')::float8 / (rule ->> 'rate')::float8;
      ahead_ms := greatest(0, (
        select date_part('epoch', b.next_at - clock_timestamp()) * 1000
        from taskledger.rate_buckets b where b.id = bucket));
      rate_room := floor((rule ->> 'burst')::integer - ahead_ms / step_ms);
      room := least(room, rate_room);
      if rate_room <= 0 then
        retry_ms := ahead_ms - ((rule ->> 'burst')::integer - 1) * step_ms;
      end if;
    end if;
    return next;
  end loop;
end $$;

comment on function taskledger._rooms is
  'Internal: how many more tasks each limit lets start in a lane.';
