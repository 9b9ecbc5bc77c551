-- The caller holds the rows of the task and of the tasks that wait for it.
create or replace function taskledger._end_divergence(id uuid) returns void
language plpgsql as $$
declare
  ended taskledger.divergences;
begin
  delete from taskledger.divergences d where d.task_id = id returning * into ended;
  update taskledger.tasks t set deadline_at = held.deadline + (now() - ended.since)
  from unnest(ended.held_ids, ended.deadlines) as held (id, deadline)
  -- Another diverged child may have moved it further.
  where t.id = held.id and t.finished_at is null
    and t.deadline_at < held.deadline + (now() - ended.since);

  update taskledger.tasks t
  set queued_at = now(), waiting_for = null, updated_at = now(),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_end_divergence.id) as shown
  where t.id = _end_divergence.id;
end $$;

comment on function taskledger._end_divergence is
  'Internal: queues a diverged task, and gives it back the time that it has lost.';
