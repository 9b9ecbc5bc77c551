-- A task is in exactly one phase. Given a literal, the planner keeps only that branch, whose
-- conditions are spelled as in the partial indexes.
create or replace function taskledger._is_in_phase(t taskledger.tasks, phase text) returns boolean
language sql stable
return case phase
  when 'expired' then t.expires_at <= now()
  when 'finished' then t.finished_at is not null and coalesce(t.expires_at > now(), true)
  when 'running' then t.worker is not null
  else t.finished_at is null and t.worker is null and case phase
    when 'queued' then t.queued_at is not null
      and ((not t.suspect and t.held_for is null) or t.suspect or t.held_for is not null)
    else t.queued_at is null and case phase
      when 'sleeping' then coalesce(t.waiting_for, 'outside') = 'sleep'
      when 'waiting for an answer' then coalesce(t.waiting_for, 'outside') = 'answer'
      when 'waiting for a signal' then coalesce(t.waiting_for, 'outside') = 'signal'
      when 'waiting for a message' then coalesce(t.waiting_for, 'outside') = 'message'
      when 'waiting for children' then coalesce(t.waiting_for, 'outside') = 'children'
      when 'waiting for its turn' then coalesce(t.waiting_for, 'outside') = 'turn'
      when 'waiting for earlier work' then coalesce(t.waiting_for, 'outside') = 'earlier'
      when 'diverged' then coalesce(t.waiting_for, 'outside') = 'diverged'
      when 'waiting for an outside worker' then t.wake_at is null
        and coalesce(t.waiting_for, 'outside') in ('outside', 'backoff', 'retry_after')
      when 'backing off' then t.wake_at is not null
        and coalesce(t.waiting_for, 'outside') in ('outside', 'backoff', 'retry_after')
        and (t.failures > 0 or coalesce(t.waiting_for, 'outside') <> 'outside')
      when 'scheduled' then t.wake_at is not null and t.failures = 0
        and coalesce(t.waiting_for, 'outside') = 'outside'
    end
  end
end;

comment on function taskledger._is_in_phase is
  'Internal: whether a task is in the phase of this name. Null means that it is not.';

create or replace function taskledger._phase(t taskledger.tasks) returns text
language sql stable
return case
  when taskledger._is_in_phase(t, 'finished') then 'finished'
  when taskledger._is_in_phase(t, 'expired') then 'expired'
  when taskledger._is_in_phase(t, 'running') then 'running'
  when taskledger._is_in_phase(t, 'queued') then 'queued'
  when taskledger._is_in_phase(t, 'scheduled') then 'scheduled'
  when taskledger._is_in_phase(t, 'backing off') then 'backing off'
  when taskledger._is_in_phase(t, 'sleeping') then 'sleeping'
  when taskledger._is_in_phase(t, 'waiting for an answer') then 'waiting for an answer'
  when taskledger._is_in_phase(t, 'waiting for a signal') then 'waiting for a signal'
  when taskledger._is_in_phase(t, 'waiting for a message') then 'waiting for a message'
  when taskledger._is_in_phase(t, 'waiting for children') then 'waiting for children'
  when taskledger._is_in_phase(t, 'waiting for its turn') then 'waiting for its turn'
  when taskledger._is_in_phase(t, 'waiting for earlier work') then 'waiting for earlier work'
  when taskledger._is_in_phase(t, 'diverged') then 'diverged'
  when taskledger._is_in_phase(t, 'waiting for an outside worker') then 'waiting for an outside worker'
end;

comment on function taskledger._phase is
  'Internal: what a task is doing, in words.';
