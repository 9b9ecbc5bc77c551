create or replace function taskledger._show_questions(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = asking.status, status_message = asking.message, updated_at = now(),
    progress_at = clock_timestamp() -- so that a new message alone is no event
  from taskledger._asking(_show_questions.id) as asking
  where t.id = _show_questions.id and t.finished_at is null
    and (t.status, t.status_message) is distinct from (asking.status, asking.message)
    and (asking.message is not null or t.status = 'input_required'
      or t.status_message ^@ 'Waiting for approval');
end $$;

comment on function taskledger._show_questions is
  'Internal: brings a task''s status up to date with its open questions.';
