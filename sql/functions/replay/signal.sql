create or replace function taskledger.signal(id uuid, name text, value json) returns boolean
language sql
return taskledger._settle(id, 'signal', name, coalesce(value, 'null'));

comment on function taskledger.signal(uuid, text, json) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value jsonb) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, jsonb) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';

create or replace function taskledger.signal(id uuid, name text, value text default null) returns boolean
language sql
return taskledger.signal(id, name, value::json);

comment on function taskledger.signal(uuid, text, text) is
  'Gives a JSON value to the task''s waitFor of that name, now or when it gets there. Returns false if it comes too late or a second time.';
