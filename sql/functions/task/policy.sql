create or replace function taskledger._policy(tool text)
returns table (
  max_attempts integer, backoff_ms bigint, deadline_ms bigint, ttl_ms bigint,
  poll_interval_ms integer, priority integer
)
language sql stable as $$
  select
    coalesce(t.max_attempts, 3),
    coalesce(t.backoff_ms, 1000),
    coalesce(t.deadline_ms, 7 * 86400000),
    coalesce(t.ttl_ms, 86400000),
    coalesce(t.poll_interval_ms, 1000),
    coalesce(t.priority, 0)
  from (select) as always left join taskledger.tools t on t.name = tool
$$;

comment on function taskledger._policy is
  'Internal: a tool''s policy, with the defaults.';
