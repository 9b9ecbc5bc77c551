-- As jsonb, so that the order of the arguments' keys does not matter, and without the parent's id,
-- which a resume changes.
create or replace function taskledger._call_hash(tool text, arguments json, parent uuid)
returns text
language sql stable
return encode(substr(sha256(convert_to(
  tool || ' ' || replace(taskledger.readable(arguments)::text, parent::text, ''), 'UTF8')), 1, 15),
  'base64');

comment on function taskledger._call_hash is
  'Internal: what a child is known by, wherever its item stands in a map.';
