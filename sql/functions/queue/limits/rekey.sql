-- Returns whether any task was moved, or null if the lane's key is already up to date.
create or replace function taskledger._rekey(tool text, limits jsonb, owner text, key text)
returns boolean
language plpgsql as $$
begin
  if not exists (
    select from jsonb_to_recordset(limits) as l (by text)
    where taskledger._key_by(l.by, owner, key) is null
  ) and nullif(key, '')::jsonb ->> 'defaults' is not distinct from
    (case when limits @? '$[*].defaults' then taskledger._defaults_hash(limits) end)
  then
    return null;
  end if;
  update taskledger.tasks t set limit_key = taskledger._limit_key(limits, t.arguments)
  where t.id = any (array(
    select q.id from taskledger.tasks q
    where (q.tool, q.owner, q.limit_key) = (_rekey.tool, _rekey.owner, key)
      and q.queued_at is not null and not q.suspect and q.held_for is null
    order by q.priority desc, q.queued_at
    limit 2000
    for no key update skip locked));
  return found;
end $$;

comment on function taskledger._rekey is
  'Internal: moves tasks that were queued before their limits or defaults to the right lanes.';
