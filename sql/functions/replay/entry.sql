-- A large value is left out. The worker reads it in a statement with a longer time limit.
create or replace function taskledger._entry(id uuid, kind text, name text)
returns table (
  kind text, name text, state text, seq integer, tries integer, by text, approvers text,
  bytes integer, value text
)
language sql stable as $$
  select s.kind, s.name, s.state, s.seq, s.tries, s.settled_by, s.approvers,
    octet_length(s.value::text),
    case when octet_length(s.value::text) <= 16384 then s.value::text end
  from taskledger.task_steps s
  where (s.task_id, s.kind, s.name) = (id, _entry.kind, _entry.name)
$$;

comment on function taskledger._entry is
  'Internal: one row of a journal, as a worker reads it.';
