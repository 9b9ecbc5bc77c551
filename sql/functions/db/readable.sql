-- Escaped backslashes are respelled first, so that every backslash left starts an escape.
create or replace function taskledger.readable(payload json) returns jsonb
language sql immutable strict
return case when strpos(payload::text, '\u') = 0 then payload::text else regexp_replace(
  replace(payload::text, '\\', '\u005c'),
  '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..',
  '\\ufffd',
  'gi') end::jsonb;

comment on function taskledger.readable is
  'A payload as jsonb, for querying. U+0000 and half an emoji, which jsonb rejects, become U+FFFD.';
