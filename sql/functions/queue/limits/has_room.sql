create or replace function taskledger._has_room(tool text, limits jsonb, owner text, arguments json)
returns boolean
language plpgsql as $$
begin
  if limits is null then
    return true;
  elsif not taskledger._lock_limits(limits) then
    return false;
  end if;
  return not exists (
    select from taskledger._rooms(
      limits, taskledger._count_running(tool, limits), owner, taskledger._limit_key(limits, arguments))
    where room <= 0);
end $$;

comment on function taskledger._has_room is
  'Internal: whether its limits let one task start. If so, they stay locked for this claim.';
