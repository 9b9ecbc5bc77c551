create or replace function taskledger._phase(t taskledger.tasks) returns text
language sql stable
return case
  when t.expires_at <= now() then 'expired'
  when t.finished_at is not null then 'finished'
  when t.worker is not null then 'running'
  when t.queued_at is not null then 'queued'
  when t.waiting_for = 'sleep' then 'sleeping'
  when t.waiting_for = 'answer' then 'waiting for an answer'
  when t.waiting_for = 'signal' then 'waiting for a signal'
  when t.waiting_for = 'message' then 'waiting for a message'
  when t.waiting_for = 'children' then 'waiting for children'
  when t.waiting_for = 'turn' then 'waiting for its turn'
  when t.waiting_for in ('backoff', 'retry_after') then 'backing off'
  when t.wake_at is null then 'waiting for an outside worker'
  when t.failures > 0 then 'backing off'
  else 'scheduled'
end;

comment on function taskledger._phase is
  'Internal: what a task is doing, in words.';
