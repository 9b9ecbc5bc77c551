-- As jsonb, so that the order of the arguments' keys does not matter.
create or replace function taskledger._call_hash(tool text, arguments json) returns text
language sql stable
return encode(
  substr(sha256(convert_to(tool || ' ' || taskledger.readable(arguments)::text, 'UTF8')), 1, 15),
  'base64');

comment on function taskledger._call_hash is
  'Internal: what a child is known by, wherever its item stands in a map.';
