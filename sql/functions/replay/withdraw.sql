create or replace function taskledger._withdraw(id uuid, waits json) returns void
language plpgsql as $$
declare
  wait record;
begin
  for wait in select * from json_to_recordset(waits) as w (kind text, name text) loop
    delete from taskledger.task_steps s
    where (s.task_id, s.kind, s.name) = (id, wait.kind, wait.name) and s.state = 'waiting';
    if found and wait.kind = 'children' then
      perform taskledger._cancel_children(id, wait.name);
    end if;
  end loop;
end $$;

comment on function taskledger._withdraw is
  'Internal: closes the waits that have lost a ctx.race.';
