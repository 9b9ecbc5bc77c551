create or replace function taskledger._held_back(tool text, owner text, arguments json) returns text
language plpgsql stable as $$
declare
  policy record;
  key text;
begin
  select p.paused, taskledger._limits_of(p) as limits into policy
  from taskledger.tools p where p.name = tool;
  if policy.paused then
    return 'the tool is paused';
  elsif policy.limits is null then
    return null;
  end if;
  key := taskledger._limit_key(policy.limits, arguments);
  return (
    select concat(
      'waits for the ',
      case when r.retry_ms is null then 'concurrency limit of ' || (r.rule ->> 'concurrency')
        else format('rate limit of %s per %s ms', r.rule ->> 'rate', r.rule ->> 'perMs') end,
      ' of the group ' || (r.rule ->> 'group'),
      ' for ' || r.by || ' ' || to_json(taskledger._key_by(r.by, owner, key)))
    from taskledger._rooms(
      policy.limits, taskledger._count_running(tool, policy.limits), owner, key) as r
    where r.room <= 0
    limit 1);
end $$;

comment on function taskledger._held_back is
  'Internal: why a queued task does not start, if a pause or a limit is the reason.';
