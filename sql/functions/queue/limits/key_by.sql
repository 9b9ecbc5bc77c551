create or replace function taskledger._key_by(by text, owner text, limit_key text) returns text
language sql immutable
return case
  when by is null then ''
  when by = 'owner' then owner
  else nullif(limit_key, '')::jsonb ->> by
end;

comment on function taskledger._key_by is
  'Internal: a task''s key under one limit, or null if its limit_key is out of date.';
