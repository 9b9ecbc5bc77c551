create or replace function taskledger._ms(amount double precision) returns interval
language sql immutable
return amount * interval '1 millisecond';

comment on function taskledger._ms is
  'Internal: milliseconds as an interval.';
