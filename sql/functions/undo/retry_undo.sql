-- The retry of an undo is another undo, which keeps what the earlier one had undone.
create or replace function taskledger._retry_undo(undo taskledger.tasks, from_step text) returns uuid
language plpgsql as $$
declare
  retry_id uuid := (select r.id from taskledger.tasks r where r.retry_of = undo.id);
begin
  if retry_id is not null then
    return retry_id;
  end if;
  perform from taskledger.tasks t where t.id = undo.undo_of for key share;
  perform taskledger._raise_refusal(taskledger._retry_refusal(undo.id, false, false), 'TL409');
  update taskledger.tasks t set undo_closed = true where t.id = undo.id;
  retry_id := (taskledger._make_undos(array[undo.undo_of], undo.id))[1];
  perform taskledger._copy_journal(undo.id, retry_id, from_step), taskledger._hint('queued');
  return retry_id;
end $$;

comment on function taskledger._retry_undo is
  'Internal: tries a failed undo again.';
