create or replace function taskledger._show_questions(id uuid) returns void
language plpgsql as $$
begin
  update taskledger.tasks t
  set status = shown.status, status_message = shown.message, asked_at = shown.asked_at,
    updated_at = now(),
    progress_at = clock_timestamp() -- so that a new message alone is no event
  from taskledger._status_from_questions(_show_questions.id) as shown
  where t.id = _show_questions.id and t.finished_at is null
    and (t.status, t.status_message, t.asked_at)
      is distinct from (shown.status, shown.message, shown.asked_at)
    and (shown.message is not null or t.status = 'input_required' or t.asked_at is not null);
end $$;

comment on function taskledger._show_questions is
  'Internal: brings a task''s status up to date with its open questions.';
