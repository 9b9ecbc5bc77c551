create or replace function taskledger._count_unfinished(owner text, at_most integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
begin
  return (
    select count(*) from (
      select from taskledger.tasks t
      where t.owner = _count_unfinished.owner and t.finished_at is null and t.worker is null
      union all
      select from taskledger.tasks t
      where t.worker is not null and (t.owner = _count_unfinished.owner) is true
      limit at_most
    ) as unfinished);
end $$;

comment on function taskledger._count_unfinished is
  'Internal: counts an owner''s unfinished tasks, up to a bound.';
