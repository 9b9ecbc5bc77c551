create or replace function taskledger._actor() returns text
language sql stable
return coalesce(nullif(current_setting('taskledger.actor', true), ''), 'sql');

comment on function taskledger._actor is
  'Internal: the name that the history gives to this transaction.';

create or replace function taskledger._act_as(actor text) returns text
language sql
return set_config('taskledger.actor', actor, true);

comment on function taskledger._act_as is
  'Internal: sets the name that the history gives to the rest of this transaction.';
