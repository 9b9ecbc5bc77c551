create or replace function taskledger.proceed(id uuid) returns boolean
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
begin
  if task.finished_at is not null and taskledger._is_open_undo(task) then
    update taskledger.tasks t set undo_closed = true where t.id = task.id;
    return true;
  elsif task.waiting_for is distinct from 'diverged' then
    return false;
  end if;
  update taskledger.task_steps s set optional = true
  where s.task_id = id and (s.call_seq is not null or (s.seq is not null and s.state <> 'again'))
    -- If the handler went on while parked (`strayed`), no entry was skipped.
    and not (select d.strayed from taskledger.divergences d where d.task_id = id);
  -- An undo goes on without the functions that it cannot find, and reports them.
  update taskledger.task_steps s set optional = true from taskledger.tasks t
  where t.id = proceed.id and s.task_id = t.undo_of and s.kind = 'began';
  perform taskledger._end_divergence(id), taskledger._hint('queued'), taskledger._hint('changed', id);
  return true;
end $$;

comment on function taskledger.proceed is
  'Lets a diverged task go on in the present code. New steps then run, even where the task had already been. It also gives up an undo that has failed. Returns false for any other task.';
