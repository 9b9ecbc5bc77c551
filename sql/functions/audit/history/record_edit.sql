-- No worker writes these columns, so comparing them costs the hot statements nothing.
create or replace function taskledger._record_edit() returns trigger
language plpgsql security definer set search_path = pg_catalog, pg_temp as $$
declare
  changes jsonb := '{}';
begin
  -- Arguments stay out of the history, which outlives them; to_jsonb may also reject a payload.
  if new.arguments::text <> old.arguments::text then
    changes := '{"arguments": "changed"}';
  end if;
  select null, null, null, null, null
  into old.arguments, old.result, old.error, old.sent_key, old.unique_key;
  select null, null, null, null, null
  into new.arguments, new.result, new.error, new.sent_key, new.unique_key;
  select changes || coalesce(
    jsonb_object_agg(key, jsonb_build_object('from', was.value, 'to', became.value)), '{}')
  into changes
  from jsonb_each(to_jsonb(old)) as was join jsonb_each(to_jsonb(new)) as became using (key)
  where was.value <> became.value and key <> 'held_for';

  if changes <> '{}' then
    insert into taskledger.task_events
      (task_id, event, status, attempt, tool, owner, actor, message, detail)
    values (new.id, 'edited', new.status, new.attempt, new.tool, new.owner, taskledger._actor(),
      (select string_agg(key, ', ') from jsonb_object_keys(changes) as key), changes::json);
  end if;
  if changes ?| '{arguments, owner, scopes}' then
    perform taskledger._count_edit(array[new.id]);
  end if;
  return null;
end $$;

comment on function taskledger._record_edit is
  'Internal: writes the event of a change made by hand.';

-- Otherwise any role could attach it to a table of its own, and forge events.
revoke execute on function taskledger._record_edit from public;

create or replace trigger record_edit
after update of owner, scopes, tool, arguments, priority, ttl_ms, poll_interval_ms, deadline_at,
  idempotency_key, retry_of, created_at, created_by, origin_id, parent_id, parent_step, parent_index,
  root_id, depth, alert_for, hook_for, undo_of, undo_closed, schedule, scheduled_at
on taskledger.tasks
for each row execute function taskledger._record_edit();
