create or replace function taskledger._is_kept(state text, blamed boolean, next_calls text[])
returns boolean
language sql immutable
return state in ('done', 'timed_out') and (not blamed or next_calls is not null);

comment on function taskledger._is_kept is
  'Internal: whether an entry''s outcome stands, so that a resume does not make its call again.';
