-- A message is taken only if no other wait settled before it, and only one at a time. The first
-- outcome may decide a race, and a receive that loses must not consume a message.
create or replace function taskledger._put_in_order(
  id uuid, kinds text[], names text[], next_seq integer
) returns void
language plpgsql as $$
declare
  receiver record;
  received_at timestamptz := 'infinity';
begin
  if 'message' = any (kinds) then
    select w.name, m.id as message_id, greatest(m.sent_at, w.created_at) as at into receiver
    from taskledger._waits(id, kinds, names) w,
      (select * from taskledger.task_messages m
        where m.task_id = _put_in_order.id order by m.id limit 1) as m
    where w.kind = 'message' and w.state = 'waiting'
    order by w.n limit 1;
    received_at := coalesce(receiver.at, received_at);
  end if;

  update taskledger.task_steps s set seq = next_seq + settled.place - 1,
    optional = false, call_seq = least(s.call_seq, next_seq)
  from (
    select w.kind, w.name, row_number() over (order by least(w.settled_at, w.wake_at), w.n) as place
    from taskledger._waits(id, kinds, names) w
    where w.state in ('done', 'timed_out') and w.seq is null
      and least(w.settled_at, w.wake_at) <= received_at
  ) as settled
  where (s.task_id, s.kind, s.name) = (id, settled.kind, settled.name);

  if not found and received_at < 'infinity' then
    with taken as (
      delete from taskledger.task_messages m
      where (m.task_id, m.id) = (_put_in_order.id, receiver.message_id)
      returning m.value
    )
    update taskledger.task_steps s
    set state = 'done', value = taken.value, settled_at = now(), seq = next_seq,
      optional = false, call_seq = least(s.call_seq, next_seq)
    from taken
    where (s.task_id, s.kind, s.name) = (_put_in_order.id, 'message', receiver.name);
  end if;
end $$;

comment on function taskledger._put_in_order is
  'Internal: gives settled waits their places, by when they settled.';
