comment on table taskledger.selections is
  'What each confirmation of a bulk change has counted. It holds no name, filter or message.';
comment on column taskledger.selections.id is
  'A hash of the action, the filter and a random token that only the operator has.';
comment on column taskledger.selections.counts is 'The figures that the operator was shown.';
comment on column taskledger.selections.expires_at is 'After this it cannot be used, and is removed.';

comment on table taskledger.selection_batches is
  'The tasks of a selection. Each batch is changed in one transaction.';
comment on column taskledger.selection_batches.selection_id is 'The selection.';
comment on column taskledger.selection_batches.number is 'Its place in the selection, from 0.';
comment on column taskledger.selection_batches.task_ids is 'The tasks. Empty once the batch is done.';
comment on column taskledger.selection_batches.outcome is
  'What became of them. Null until the batch is done.';
