-- A UUIDv7: the time in milliseconds over a random UUID, with the version turned from 4 to 7.
create or replace function taskledger._new_id() returns uuid
language sql volatile
return encode(
  set_bit(set_bit(
    overlay(
      uuid_send(gen_random_uuid())
      placing substring(int8send(floor(extract(epoch from clock_timestamp()) * 1000)::bigint) from 3)
      from 1 for 6),
    52, 1), 53, 1),
  'hex')::uuid;

comment on function taskledger._new_id is
  'Internal: a new task id.';
