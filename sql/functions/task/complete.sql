create or replace function taskledger.complete(id uuid, result json) returns boolean
language plpgsql as $$
begin
  if not taskledger._is_result(result) then
    raise exception 'A result is a string, a number, or an object with a "content" array of typed blocks'
      using errcode = 'TL400';
  end if;
  return taskledger._end_task(id, 'completed', null, result);
end $$;

comment on function taskledger.complete(uuid, json) is
  'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

create or replace function taskledger.complete(id uuid, result jsonb) returns boolean
language sql
return taskledger.complete(id, result::json);

comment on function taskledger.complete(uuid, jsonb) is
  'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

create or replace function taskledger.complete(id uuid, result numeric) returns boolean
language sql
return taskledger.complete(id, to_json(result));

comment on function taskledger.complete(uuid, numeric) is
  'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';

-- Text that spells a result in JSON is that result. Any other text is a text result.
create or replace function taskledger.complete(id uuid, result text) returns boolean
language plpgsql as $$
declare
  spells_result boolean;
begin
  begin
    spells_result := taskledger._is_result(result::json);
  exception when data_exception then
    spells_result := false;
  end;
  return taskledger.complete(id, case when spells_result then result::json else to_json(result) end);
end $$;

comment on function taskledger.complete(uuid, text) is
  'Completes a task with a tool result, a string or a number. Returns false if it had already finished.';
