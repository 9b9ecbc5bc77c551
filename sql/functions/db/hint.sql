-- The first word is the sender, for processes that skip their own hints.
create or replace function taskledger._hint(kind text, id uuid default null) returns void
language sql
return pg_notify('taskledger', concat_ws(' ', 'sql', kind, right(id::text, 8)));

comment on function taskledger._hint is
  'Internal: wakes the processes that listen.';
