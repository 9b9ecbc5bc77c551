-- An author's own name may end in "#2" too, so the stored form decides.
create or replace function taskledger._first_name(name text, request json) returns text
language sql immutable
return coalesce(
  case when strpos(name, '#') > 0 then taskledger.readable(request) -> 'refused' ->> 'first' end,
  name);

comment on function taskledger._first_name is
  'Internal: the name that a question had before any answer to it was refused.';
