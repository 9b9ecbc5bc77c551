comment on table taskledger.child_outcomes is
  'How each awaited child ended. The parent reads this copy, which outlives the child''s TTL.';
comment on column taskledger.child_outcomes.task_id is
  'The parent. Its outcomes are removed with it.';
comment on column taskledger.child_outcomes.child_id is
  'The child.';
comment on column taskledger.child_outcomes.index is
  'Its place in the map, from 0. Negative if a resumed map no longer has its item.';
comment on column taskledger.child_outcomes.name is
  'The name of the ctx.call or ctx.map.';
comment on column taskledger.child_outcomes.status is
  'The child''s final status.';
comment on column taskledger.child_outcomes.failure is
  'Why it did not succeed. Null when it did.';
comment on column taskledger.child_outcomes.result is
  'Its tool result.';
comment on column taskledger.child_outcomes.call_hash is
  'A hash of its tool and arguments. The outcome is kept only for the same ones.';
comment on column taskledger.child_outcomes.latest_id is
  'For a failure: the child, or the task that it has since been resumed or retried as.';
comment on column taskledger.child_outcomes.origin_id is
  'For a failure: the task from which its steps'' idempotency keys are made.';
comment on column taskledger.child_outcomes.had_journal is
  'For a failure: whether it had stored anything. If so, it can be resumed only while its row exists.';
