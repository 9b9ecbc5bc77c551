create or replace function taskledger._waits(id uuid, kinds text[], names text[])
returns table (
  n bigint, kind text, name text, state text, seq integer, message text, wake_at timestamptz,
  settled_at timestamptz, created_at timestamptz
)
language sql stable as $$
  select w.n, s.kind, s.name, s.state, s.seq, s.message, s.wake_at, s.settled_at, s.created_at
  from unnest(kinds, names) with ordinality as w (kind, name, n)
  cross join lateral (
    select * from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, w.kind, w.name) offset 0
  ) as s
$$;

comment on function taskledger._waits is
  'Internal: the rows of the waits named, with their places in the arrays.';
