-- A task has two keys, since only a process that has the tool can apply all its schema. Starts that
-- send the same arguments agree on the first, and those that the schema makes equal on the second.
-- Returns null if another transaction got in the way, and the caller must try again.
create or replace function taskledger._join_or_insert(
  request json, parent taskledger.tasks default null
) returns taskledger.tasks
language plpgsql as $$
declare
  r record;
  path text;
  defaults json;
  sent_key text;
  unique_key text;
  original taskledger.tasks;
  task taskledger.tasks;
begin
  select * into r from json_to_record(request) as fields (
    owner text, tool text, arguments text, normalized text, "retryOf" uuid,
    "maxUnfinished" integer, actor text);
  r.owner := coalesce(r.owner, parent.owner);
  select * into original from taskledger.tasks t where t.id = r."retryOf";
  select t.unique_path, t.unique_defaults into path, defaults from taskledger.tools t
  where t.name = r.tool and taskledger._can_be_shared(original);
  sent_key := taskledger._unique_key(path, r.arguments);
  unique_key := coalesce(
    taskledger._unique_key(path, r.normalized),
    case when path is not null and original.sent_key is not distinct from sent_key
      then original.unique_key end,
    taskledger._key_with_defaults(path, r.arguments, defaults),
    sent_key);

  -- Above read committed, the snapshot may show a task that has since finished. Only the index can
  -- tell.
  if current_setting('transaction_isolation') = 'read committed' then
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;
  if task.id is null then
    select * into task from taskledger._insert_tasks(json_build_array(
      request::jsonb || jsonb_build_object('keys', array[sent_key, unique_key])), parent => parent);
    if found then
      -- Only now, so that the owner's other starts do not wait while the insert does.
      perform taskledger._check_unfinished(r.owner, r."maxUnfinished", 1);
      if taskledger._equal_undo(task) is not null then
        perform taskledger._wait_for_undos(task.id);
      end if;
      return task;
    end if;
    task := taskledger._equal_task(r.owner, r.tool, sent_key, unique_key);
  end if;

  if task.id is null then
    return null;
  elsif r."retryOf" is not null then
    raise exception 'Task % cannot run again while the equal task % is unfinished, since % is unique. Wait for that one, or cancel it.',
      r."retryOf", task.id, r.tool using errcode = 'TL409', constraint = 'tasks_unique';
  elsif task.id = parent.id then
    raise exception '% is unique, so this ctx.start would start nothing: the equal task is the one that calls it. Use a loop, or arguments that differ.',
      r.tool using errcode = 'TL400';
  end if;
  perform taskledger._join(task.id, r.actor);
  return task;
end $$;

comment on function taskledger._join_or_insert is
  'Internal: starts a task of a unique tool, or returns the equal one that is unfinished.';
