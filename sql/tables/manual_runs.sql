comment on table taskledger.manual_runs is
  'The console''s "Run now" forms that have started a run, so that none starts a second.';
comment on column taskledger.manual_runs.schedule is 'The schedule. Its rows are removed with it.';
comment on column taskledger.manual_runs.token is 'The form''s random token.';
comment on column taskledger.manual_runs.started_at is
  'When it was sent. A later run removes the rows that are 30 days old.';
