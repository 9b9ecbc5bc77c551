-- One task, with what a batch cannot do: an idempotency key, a limit, answers given up front.
create or replace function taskledger._submit(request json) returns taskledger.tasks
language plpgsql as $$
declare
  r record;
  task taskledger.tasks;
begin
  select * into r from json_to_record(request) as fields (
    owner text, tool text, arguments text, "idempotencyKey" text, "maxUnfinished" integer,
    answers json, actor text);
  if coalesce(r.tool, '') = '' or coalesce(r.owner, '') = '' then
    raise exception 'A task needs a tool and an owner' using errcode = 'TL400';
  end if;
  if json_typeof(r.arguments::json) is distinct from 'object' then
    raise exception 'The arguments of a task must be a JSON object' using errcode = 'TL400';
  end if;
  if length(r."idempotencyKey") not between 1 and 255 then
    raise exception 'An idempotency key has 1 to 255 characters' using errcode = 'TL400';
  end if;
  if r."maxUnfinished" is not null then
    perform pg_advisory_xact_lock(hashtextextended('taskledger owner ' || r.owner, 0));
  end if;

  -- The loop repeats only if another transaction has just inserted the same idempotency key.
  loop
    if r."idempotencyKey" is not null then
      select * into task from taskledger.tasks t
      where (t.owner, t.tool, t.idempotency_key) = (r.owner, r.tool, r."idempotencyKey")
        and not t.expired;
      if task.expires_at <= now() then
        update taskledger.tasks set expired = true where id = task.id;
      elsif found then
        if taskledger.readable(task.arguments) <> taskledger.readable(r.arguments::json) then
          raise exception 'This idempotency key was used with other arguments, for task %', task.id
            using errcode = 'TL409';
        end if;
        return task;
      end if;
    end if;

    if r."maxUnfinished" is not null
      and taskledger._count_unfinished(r.owner, r."maxUnfinished") >= r."maxUnfinished"
    then
      raise exception
        'You have reached the limit of % unfinished tasks. Wait for one to end, or cancel one.',
        r."maxUnfinished" using errcode = 'TL429';
    end if;
    select * into task from taskledger._insert_tasks(json_build_array(request));
    exit when found;
  end loop;

  if r.answers is not null then
    perform taskledger._act_as(r.actor);
    insert into taskledger.task_steps (task_id, kind, name, state, value, settled_at, settled_by)
    select task.id, 'question', key, 'done', value::json, now(), r.actor
    from json_each_text(r.answers);
  end if;
  return task;
end $$;

comment on function taskledger._submit is
  'Internal: creates one task, under an idempotency key or a limit.';
