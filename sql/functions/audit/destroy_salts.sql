create or replace function taskledger._destroy_salts(keys bigint[]) returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  found_in record;
  stored bytea;
begin
  -- Nearby keys share one search for their seals, since a search for each key would dominate a
  -- prune.
  for found_in in
    select s.position, array_agg(key) as keys
    from (
      select int8range(min(abs(key)), max(abs(key)), '[]') as ids, array_agg(key) as keys
      from unnest(_destroy_salts.keys) as key group by abs(key) / 1000
    ) as near
    cross join lateral (
      select position, first_event, last_event from taskledger.seals
      where int8range(first_event, last_event, '[]') && near.ids and first_event is not null
      offset 0
    ) as s
    join unnest(near.keys) as key on abs(key) between s.first_event and s.last_event
    group by s.position
  loop
    -- The concatenation reads the stored value once. Each substr would otherwise fetch it again.
    select s.salts || '' into stored from taskledger.seals s where s.position = found_in.position;
    update taskledger.seals s
    set salts = (
      select string_agg(
        case when key in (select unnest(found_in.keys)) then decode(repeat('00', 16), 'hex')
          else substr(stored, n::integer * 16 - 15, 16) end, '' order by n)
      from unnest(s.salt_keys) with ordinality as salt (key, n))
    where s.position = found_in.position;
  end loop;
end $$;

comment on function taskledger._destroy_salts is
  'Internal: overwrites salts, after which no guess can be tested against their hashes.';

revoke execute on function taskledger._destroy_salts from public;
