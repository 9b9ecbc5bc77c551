create or replace function taskledger._is_result(value json) returns boolean
language sql immutable
return (
  select case when jsonb_typeof(content) = 'array' then not exists (
      select from jsonb_array_elements(content) as block
      where jsonb_typeof(block -> 'type') is distinct from 'string')
    else false end
  from (select taskledger.readable(taskledger._as_result(value)) -> 'content') as given (content));

comment on function taskledger._is_result is
  'Internal: whether a value is a tool result.';
