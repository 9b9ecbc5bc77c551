create or replace function taskledger._count_edit(ids uuid[]) returns void
language plpgsql as $$
begin
  update taskledger.tasks t set edits = coalesce(t.edits, 0) + 1
  where t.id = any (ids) and t.finished_at is null;
end $$;

comment on function taskledger._count_edit is
  'Internal: makes workers replay these tasks, rather than continue a handler that is in memory.';
