-- The plan is made once, perhaps for one row, and a nested loop would be quadratic in a batch.
create or replace function taskledger._record_changes() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_nestloop = off set jit = off as $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message)
  select id, event, status, attempt, tool, owner, actor,
    case
      when event in ('retrying', 'lease_lapsed') then last_error
      when event not in ('started', 'resumed', 'woken', 'proceeded', 'released', 'expired')
        then status_message
    end
  from (
    select n.id, n.status, n.attempt, n.tool, n.owner, n.status_message, n.last_error,
      case
        when n.finished_at is not null and o.finished_at is null then n.status
        when n.waiting_for = 'diverged' and o.waiting_for is distinct from 'diverged' then 'diverged'
        when n.worker is not null and o.worker is null then
          case when n.attempt = o.attempt then 'resumed' else 'started' end
        when n.worker is null and o.worker is not null then
          case
            when n.lapses > o.lapses then 'lease_lapsed'
            when n.failures > o.failures then 'retrying'
            when n.waiting_for is not null then 'waiting'
            else 'released'
          end
        when n.queued_at is not null and o.queued_at is null then
          case o.waiting_for when 'diverged' then 'proceeded' else 'woken' end
        when n.waiting_for = 'earlier' and o.waiting_for is null then 'waiting'
        when n.status <> o.status then 'status_changed'
        when n.expired and not o.expired then 'expired'
        -- Lease renewals and progress ticks are not events.
        when (n.status_message is distinct from o.status_message
            and (n.progress_at is not distinct from o.progress_at or o.finished_at is not null))
          or (n.attempt, n.failures, n.lapses, n.suspect, n.expired, n.queued_at, n.wake_at,
              n.expires_at, n.worker, n.lease_token, n.waiting_for, n.last_error)
            is distinct from
             (o.attempt, o.failures, o.lapses, o.suspect, o.expired, o.queued_at, o.wake_at,
              o.expires_at, o.worker, o.lease_token, o.waiting_for, o.last_error)
          then 'updated'
      end as event
    from new_rows n join old_rows o using (id)
    offset 0 -- keeps the planner from working the CASE out again for each use
  ) as change
  where event is not null;
  return null;
end $$;

comment on function taskledger._record_changes is
  'Internal: writes the events of changes in state.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_changes from public;

create or replace trigger record_changes after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._record_changes();
