comment on table taskledger.rate_buckets is
  'Where each rate limit stands for each key. A key that has been idle has no row.';
comment on column taskledger.rate_buckets.id is
  'A hash of the limit and the key.';
comment on column taskledger.rate_buckets.next_at is
  'When the starts so far will have been paid for, at the limit''s rate.';
comment on column taskledger.rate_buckets.release_at is
  'When claims will look again at the tasks that name it in held_for. Null if there are none.';
