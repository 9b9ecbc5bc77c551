create or replace function taskledger._actor() returns text
language sql stable
return coalesce(nullif(current_setting('taskledger.actor', true), ''), 'sql');

comment on function taskledger._actor is
  'Internal: the name that the history gives to this transaction.';
