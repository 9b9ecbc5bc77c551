-- History is written by triggers, in the transaction of the change. They run with the schema
-- owner's rights, so the application's role needs none on task_events.

create function taskledger._actor() returns text
language sql stable
return coalesce(nullif(current_setting('taskledger.actor', true), ''), 'sql');

create function taskledger._record_creation() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message)
  select id, 'created', status, attempt, tool, owner,
    coalesce(created_by, taskledger._actor()), 'Retry of ' || retry_of
  from new_rows;
  return null;
end $$;

create trigger record_creation after insert on taskledger.tasks
referencing new table as new_rows
execute function taskledger._record_creation();

-- The plan is made once, perhaps for one row, and a nested loop would be quadratic in a batch.
create function taskledger._record_changes() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_nestloop = off set jit = off as $$
declare
  actor text := taskledger._actor();
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor, message)
  select id, event, status, attempt, tool, owner, actor,
    case
      when event in ('retrying', 'lease_lapsed') then last_error
      when event not in ('started', 'resumed', 'woken', 'released', 'expired') then status_message
    end
  from (
    select n.id, n.status, n.attempt, n.tool, n.owner, n.status_message, n.last_error,
      case
        when n.finished_at is not null and o.finished_at is null then n.status
        when n.worker is not null and o.worker is null then
          case when n.attempt = o.attempt then 'resumed' else 'started' end
        when n.worker is null and o.worker is not null then
          case
            when n.lapses > o.lapses then 'lease_lapsed'
            when n.failures > o.failures then 'retrying'
            when n.waiting_for is not null then 'waiting'
            else 'released'
          end
        when n.queued_at is not null and o.queued_at is null then 'woken'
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

create trigger record_changes after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._record_changes();

-- No worker writes these columns, so comparing them costs the hot statements nothing.
create function taskledger._record_edit() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  changes jsonb := '{}';
begin
  -- Arguments stay out of the history, which outlives them; to_jsonb may also reject a payload.
  if new.arguments::text <> old.arguments::text then
    changes := '{"arguments": "changed"}';
  end if;
  select null, null, null into old.arguments, old.result, old.error;
  select null, null, null into new.arguments, new.result, new.error;
  select changes || coalesce(
    jsonb_object_agg(key, jsonb_build_object('from', was.value, 'to', became.value)), '{}')
  into changes
  from jsonb_each(to_jsonb(old)) as was join jsonb_each(to_jsonb(new)) as became using (key)
  where was.value <> became.value;

  if changes <> '{}' then
    insert into taskledger.task_events
      (task_id, event, status, attempt, tool, owner, actor, message, detail)
    values (new.id, 'edited', new.status, new.attempt, new.tool, new.owner, taskledger._actor(),
      (select string_agg(key, ', ') from jsonb_object_keys(changes) as key), changes::json);
  end if;
  return null;
end $$;

create trigger record_edit
after update of owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
  idempotency_key, retry_of, created_at, created_by
on taskledger.tasks
for each row execute function taskledger._record_edit();

create function taskledger._record_removal() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
begin
  insert into taskledger.task_events (task_id, event, status, attempt, tool, owner, actor)
  select id, 'removed', status, attempt, tool, owner, taskledger._actor() from old_rows;
  return null;
end $$;

create trigger record_removal after delete on taskledger.tasks
referencing old table as old_rows
execute function taskledger._record_removal();

create function taskledger._record_step() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  step taskledger.task_steps := case tg_op when 'DELETE' then old else new end;
  event text := case
    when tg_op = 'DELETE' then 'step_removed'
    when tg_op = 'UPDATE' and (old.state <> 'waiting' or new.state = 'waiting') then 'step_edited'
    when step.state = 'timed_out' then 'timed_out'
    when step.state = 'waiting' then case step.kind when 'question' then 'asked' end
    when step.kind = 'question' then 'answered'
    when step.kind = 'signal' then 'signalled'
    when step.kind = 'step' then 'step_saved'
  end;
begin
  -- A step that goes with its task finds no row here, and adds nothing to "removed".
  insert into taskledger.task_events
    (task_id, event, status, attempt, tool, owner, actor, message, detail)
  select id, event, status, attempt, tool, owner, taskledger._actor(), step.name,
    case event when 'asked' then step.request when 'answered' then step.value end
  from taskledger.tasks
  where id = step.task_id and event is not null;
  return null;
end $$;

create trigger record_step after insert or update or delete on taskledger.task_steps
for each row execute function taskledger._record_step();

create trigger no_rewrite before update or truncate on taskledger.task_events
execute function taskledger._refuse('history is append-only');

create trigger no_delete before delete on taskledger.task_events
for each statement when (current_setting('taskledger.pruning', true) is distinct from 'on')
execute function taskledger._refuse('history is append-only, and only taskledger prune removes it');

create function taskledger.prune(before timestamptz, batch_size integer default 10000)
returns integer
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  removed integer;
begin
  perform set_config('taskledger.pruning', 'on', true);
  with batch as materialized (
    select e.id from taskledger.task_events e
    where e.at < before
      and e.event <> 'pruned'
      and not exists (
        select from taskledger.tasks t where t.id = e.task_id and t.finished_at is null)
    limit batch_size
    for update skip locked
  )
  delete from taskledger.task_events where id = any (array(select id from batch));
  get diagnostics removed = row_count;
  perform set_config('taskledger.pruning', '', true);

  if removed > 0 then
    insert into taskledger.task_events (event, actor, message, detail)
    values ('pruned', taskledger._actor(), format('%s events from before %s', removed, before),
      json_build_object('before', before, 'removed', removed));
  end if;
  return removed;
end $$;

-- Otherwise any role could hang one of these on a table of its own and write what it likes.
revoke execute on function
  taskledger._record_creation, taskledger._record_changes, taskledger._record_edit,
  taskledger._record_removal, taskledger._record_step, taskledger.prune
from public;
