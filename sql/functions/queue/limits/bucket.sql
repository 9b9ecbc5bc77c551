-- A hash, since a key may be a person's name, and rate_buckets outlives that person's tasks.
create or replace function taskledger._bucket(limit_id text, key text) returns text
language sql immutable
return hashtextextended(key, hashtextextended(limit_id, 0))::text;

comment on function taskledger._bucket is
  'Internal: the name of one key under one limit.';
