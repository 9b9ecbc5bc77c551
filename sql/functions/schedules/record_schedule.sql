create or replace function taskledger._record_schedule() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  s taskledger.schedules := case tg_op when 'DELETE' then old else new end;
begin
  insert into taskledger.task_events (event, tool, owner, actor, message, detail)
  select e.event, s.tool, s.owner, taskledger._actor(), s.name,
    (jsonb_build_object('schedule', s.name) || e.detail)::json
  from (values
    ('unscheduled', tg_op = 'DELETE', '{}'),
    ('scheduled',
      tg_op <> 'DELETE' and (
        new.name, new.cron, new.time_zone, new.tool, new.arguments::text, new.owner, new.scopes,
        new.overlap
      ) is distinct from (
        old.name, old.cron, old.time_zone, old.tool, old.arguments::text, old.owner, old.scopes,
        old.overlap),
      jsonb_build_object(
        'cron', s.cron, 'timeZone', s.time_zone, 'scopes', s.scopes, 'overlap', s.overlap)),
    ('paused', new.paused and old.paused is not true, '{}'),
    ('unpaused', old.paused and not new.paused, '{}'),
    -- Only the first, or one stuck task would add an event every second.
    ('skipped', new.skipped_at is not null and old.skipped_at is null,
      jsonb_build_object('scheduledAt', s.skipped_at, 'unfinished', s.last_task_id))
  ) as e (event, happened, detail)
  where e.happened;
  return null;
end $$;

comment on function taskledger._record_schedule is
  'Internal: writes the events of a schedule.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_schedule from public;

create or replace trigger record_schedule after insert or update or delete on taskledger.schedules
for each row execute function taskledger._record_schedule();

create or replace trigger no_truncate before truncate on taskledger.schedules
execute function taskledger._refuse('use DELETE, which the history records');
