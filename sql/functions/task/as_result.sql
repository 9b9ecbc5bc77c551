create or replace function taskledger._as_result(value json) returns json
language sql immutable
return case json_typeof(value)
  when 'string' then ('{"content":[{"type":"text","text":' || value::text || '}]}')::json
  when 'number' then ('{"content":[{"type":"text","text":"' || value::jsonb::text || '"}]}')::json
  else value
end;

comment on function taskledger._as_result is
  'Internal: a string or a number as a text result.';
