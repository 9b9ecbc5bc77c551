-- With `once`, an earlier retry of the same sort is returned in place of a new one.
create or replace function taskledger._retry(id uuid, resume boolean, once boolean) returns uuid
language plpgsql as $$
declare
  task taskledger.tasks := taskledger._lock_task(id);
  retry_id uuid;
begin
  if task.finished_at is null then
    raise exception 'Task % has not finished. Cancel it first.', id using errcode = 'TL409';
  end if;
  if not exists (select from taskledger.tools where name = task.tool and runs_on_worker) then
    raise exception 'No worker runs the tool "%", so its tasks cannot be retried', task.tool
      using errcode = 'TL409';
  end if;
  select t.id into retry_id from taskledger.tasks t
  where once and t.retry_of = task.id and (t.origin_id is not null) = resume
  limit 1;
  if found then
    return retry_id;
  end if;

  perform taskledger._hint('queued');
  retry_id := (taskledger._submit(json_build_object(
    'tool', task.tool, 'arguments', task.arguments::text, 'owner', task.owner,
    'scopes', task.scopes, 'priority', task.priority, 'ttlMs', task.ttl_ms, 'retryOf', id,
    'scheduledAt', task.scheduled_at, 'alertFor', task.alert_for,
    'originId', case when resume then coalesce(task.origin_id, id) end))).id;
  if resume then
    perform taskledger._copy_journal(id, retry_id);
  end if;
  return retry_id;
end $$;

comment on function taskledger._retry is
  'Internal: starts a task again, from the start or from its journal.';
