-- early
-- The `submit` of 0.1.0 and 0.2.0 fails if the tasks table gains a column while it waits for a
-- migration's lock. This one waits before it has read the shape of a row, and works on both schemas.
create or replace function taskledger.submit(
  tool text, arguments text default '{}', owner text default 'local',
  idempotency_key text default null, run_at timestamptz default null,
  priority integer default null, scopes text[] default '{}'
) returns uuid
language plpgsql as $$
begin
  lock table taskledger.tasks in row exclusive mode;
  perform taskledger._hint('queued');
  return (taskledger._submit(json_build_object(
    'tool', tool, 'arguments', arguments, 'owner', owner, 'idempotencyKey', idempotency_key,
    'runAt', run_at, 'priority', priority, 'scopes', scopes))).id;
end $$;
