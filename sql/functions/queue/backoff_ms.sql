-- It doubles up to an hour, with jitter so that tasks which failed together do not retry together.
create or replace function taskledger._backoff_ms(first_ms float8, earlier_failures integer)
returns float8
language sql volatile
return least(first_ms * 2 ^ least(earlier_failures, 30), greatest(first_ms, 3600000))
  * (1 + random() / 4);

comment on function taskledger._backoff_ms is
  'Internal: the pause after a failure of an attempt or a step.';
