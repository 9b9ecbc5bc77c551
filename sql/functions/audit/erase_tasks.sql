create or replace function taskledger._erase_tasks(ids uuid[], out tasks integer, out events integer)
language plpgsql set enable_seqscan = off set jit = off as $$
begin
  perform taskledger._erase_keys(ids), taskledger._erase_selected(ids);
  delete from taskledger.tasks where id = any (ids);
  get diagnostics tasks = row_count;
  -- follow_ups holds the names of steps, and no foreign key removes its rows.
  delete from taskledger.follow_ups where task_id = any (ids);
  events := taskledger._erase_events(
    array(select id from taskledger.task_events where task_id = any (ids)));
end $$;

comment on function taskledger._erase_tasks is
  'Internal: removes tasks and erases their events, and returns how many of each.';

revoke execute on function taskledger._erase_tasks from public;
