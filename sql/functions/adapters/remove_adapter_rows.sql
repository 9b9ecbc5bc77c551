-- The time of expiry is spelled as in the index tasks_adapter_expiry.
create or replace function taskledger._remove_adapter_rows(batch_size integer) returns integer
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  removed integer;
begin
  perform taskledger._act_as('sweeper');
  delete from taskledger.tasks
  where id = any (array(
    select t.id from taskledger.tasks t
    where taskledger._is_adapter_row(t) and t.ttl_ms is not null
      and timezone('UTC', t.created_at) + t.ttl_ms * interval '1 ms' <= timezone('UTC', now())
    limit batch_size
    for update skip locked));
  get diagnostics removed = row_count;
  return removed;
end $$;

comment on function taskledger._remove_adapter_rows is
  'Internal: removes the rows of drizzleTaskAdapter that are past their TTL.';
