-- The status machine, and what a finished task looks like.

-- Every task is written three times or more. Free space keeps renewals and progress on the
-- row's own page, and a low threshold vacuums the queue among many finished rows.
alter table taskledger.tasks set (
  fillfactor = 85,
  autovacuum_vacuum_scale_factor = 0.01,
  autovacuum_vacuum_threshold = 5000,
  autovacuum_analyze_scale_factor = 0.02,
  vacuum_index_cleanup = on
);

-- These grow at one end, and then each entry is written again. Room for that saves a page split.
alter index taskledger.tasks_pkey set (fillfactor = 45);
alter index taskledger.tasks_by_owner set (fillfactor = 45);
alter index taskledger.task_events_by_task set (fillfactor = 45);

create function taskledger._ms(amount double precision) returns interval
language sql immutable
return amount * interval '1 millisecond';

-- Escaped backslashes are respelled first, so that every backslash left starts an escape.
create function taskledger.readable(payload json) returns jsonb
language sql immutable strict
return regexp_replace(
  replace(payload::text, '\\', '\u005c'),
  '\\u0000|\\ud[89ab]..(?!\\ud[c-f])|(?<!\\ud[89ab]..)\\ud[c-f]..',
  '\\ufffd',
  'gi')::jsonb;

create function taskledger._as_result(value json) returns json
language sql immutable
return case json_typeof(value)
  when 'string' then ('{"content":[{"type":"text","text":' || value::text || '}]}')::json
  when 'number' then ('{"content":[{"type":"text","text":"' || value::jsonb::text || '"}]}')::json
  else value
end;

create function taskledger._guard_task() returns trigger
language plpgsql as $$
declare
  result jsonb;
begin
  if new.id <> old.id then
    raise exception 'The id of task % cannot be changed', old.id using errcode = 'TL409';
  end if;

  if old.finished_at is not null then
    if (new.status, new.is_error, new.finished_at, new.result::text, new.error::text)
      is distinct from (old.status, old.is_error, old.finished_at, old.result::text, old.error::text)
    then
      raise exception 'Task % is %, which is final', old.id, old.status
        using errcode = 'TL409', hint = 'taskledger.retry(id) starts a new task like it.';
    end if;
    new.expired := new.expired and coalesce(new.expires_at <= now(), false);
    return new;
  end if;

  -- Whoever sets a final status, a bare UPDATE included, gets a whole finished task.
  new.finished_at := now();
  new.expires_at := now() + taskledger._ms(new.ttl_ms);
  if new.updated_at = old.updated_at then
    new.updated_at := now();
  end if;
  new.queued_at := null;
  new.wake_at := null;
  new.waiting_for := null;
  new.worker := null;
  new.lease_token := null;
  new.lease_until := null;
  new.result := taskledger._as_result(new.result);
  result := taskledger.readable(new.result);
  new.is_error := coalesce(result -> 'isError' = 'true', false);
  if new.is_error then
    new.status_message := coalesce(new.status_message, left(result #>> '{content,0,text}', 1000));
  end if;
  if new.is_error or new.status = 'failed' then
    new.last_error := coalesce(new.status_message, new.last_error);
  end if;
  return new;
end $$;

create trigger guard before update on taskledger.tasks
for each row
when (
  old.finished_at is not null
  or new.id <> old.id
  or (new.finished_at is null and new.status in ('completed', 'failed', 'cancelled'))
)
execute function taskledger._guard_task();

create function taskledger._refuse() returns trigger
language plpgsql as $$
begin
  raise exception '% on taskledger.% is refused: %', tg_op, tg_table_name, tg_argv[0]
    using errcode = 'TL409';
end $$;

create trigger starts_working before insert on taskledger.tasks
for each row when (new.status <> 'working')
execute function taskledger._refuse('a task starts as working');

create trigger no_truncate before truncate on taskledger.tasks
execute function taskledger._refuse('use DELETE, which the history records');

create trigger no_truncate before truncate on taskledger.task_steps
execute function taskledger._refuse('use DELETE, which the history records');
