-- Returns the tasks whose rows are locked, to be sent again. The lines of a removed task are dropped.
create or replace function taskledger._write_logs(ids uuid[], lines json) returns uuid[]
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  free uuid[] := array(select id from taskledger.tasks where id = any (ids) for key share skip locked);
begin
  insert into taskledger.task_logs (
    task_id, at, attempt, step, level, message, fields, stack, key, position)
  select l."taskId", l.at, l.attempt, l.step, l.level, l.message, l.fields::json, l.stack, l.key,
    l.position
  from json_to_recordset(lines) as l (
    "taskId" uuid, at timestamptz, attempt integer, step text, level text, message text,
    fields text, stack text, key text, position integer[])
  where l."taskId" = any (free)
  -- Only the line that counts the dropped lines is ever updated.
  on conflict (task_id, key) do update
  set message = excluded.message, fields = excluded.fields, position = excluded.position
  where excluded.key = 'dropped';
  return array(select id from taskledger.tasks where id = any (ids) and id <> all (free));
end $$;

comment on function taskledger._write_logs is
  'Internal: stores a batch of log lines.';
