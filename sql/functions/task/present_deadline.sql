-- A default deadline leaves out the waits that the handler has timed, waits for children or for a
-- turn in a map, and its tool's pauses. deadline_at is moved only when it comes, which for most
-- tasks is never.
create or replace function taskledger._present_deadline(t taskledger.tasks) returns timestamptz
language plpgsql stable set jit = off set enable_seqscan = off as $$
declare
  stopped_at timestamptz := coalesce(
    t.clock_stopped_at, case t.waiting_for when 'turn' then t.created_at end);
  tool taskledger.tools := (select p from taskledger.tools p where p.name = t.tool);
  deadline timestamptz;
begin
  if t.deadline_credit is null or t.finished_at is not null then
    return t.deadline_at;
  end if;
  deadline := t.deadline_at + make_interval(secs => t.deadline_credit
    + taskledger._time_paused(tool.paused_seconds, tool.paused_at)
    + coalesce(date_part('epoch', now() - stopped_at), 0));

  if stopped_at is not null or tool.paused then
    -- At least a day, or a deadline with little time left would be moved again every second.
    return greatest(deadline, now() + interval '24 hours');
  elsif t.waiting_for in ('retry_after', 'backoff')
    and t.wake_at > greatest(deadline, t.updated_at + interval '24 hours')
  then
    -- Only a long wait moves the deadline, since the deadline is what ends a loop of
    -- RetryAfterError.
    return deadline + make_interval(secs => date_part('epoch', t.wake_at - t.updated_at));
  end if;
  return deadline;
end $$;

comment on function taskledger._present_deadline is
  'Internal: when a task fails if it is still unfinished, as far as can be told now.';

create or replace function taskledger._fix_deadline() returns trigger
language plpgsql as $$
begin
  new.deadline_credit := null;
  return new;
end $$;

comment on function taskledger._fix_deadline is
  'Internal: makes a deadline stand that an operator has brought forward.';

create or replace trigger fix_deadline before update of deadline_at on taskledger.tasks
for each row when (new.deadline_at - new.created_at < old.deadline_at - old.created_at)
execute function taskledger._fix_deadline();
