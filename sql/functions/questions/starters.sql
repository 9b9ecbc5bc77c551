-- An operator can start a task in another's name, by a schedule or a retry, and must not then
-- approve it. Each task has its own copy of the names, since those it stems from may be removed.

create or replace function taskledger._starters(id uuid) returns text[]
language plpgsql stable set jit = off set enable_seqscan = off as $$
begin
  -- A resumed parent adopts children that were made before the resume, and so lack its names.
  return nullif(array(
    with recursive line (parent_id, started_by) as (
      select t.parent_id, t.started_by from taskledger.tasks t where t.id = _starters.id
      union
      select p.* from line cross join lateral (
        select t.parent_id, t.started_by from taskledger.tasks t where t.id = line.parent_id offset 0
      ) as p
    )
    select distinct unnest(started_by) from line), '{}');
end $$;

comment on function taskledger._starters is
  'Internal: who has scheduled, run, retried or resumed a task, or one that it stems from.';

create or replace function taskledger._with_actor(starters text[]) returns text[]
language sql stable
return (
  select array_agg(distinct name)
  from unnest(starters || substring(taskledger._actor() from '^operator:(.*)$')) as name
  where name is not null);

comment on function taskledger._with_actor is
  'Internal: adds the operator who acts in this transaction, if one does, to a list of starters.';

create or replace function taskledger._new_starters(
  inherited text[], schedule text, retry_of uuid, alert_for uuid
) returns text[]
language plpgsql as $$
begin
  if schedule is not null then
    return taskledger._with_actor(
      (select s.started_by from taskledger.schedules s where s.name = schedule));
  elsif retry_of is not null then
    return taskledger._with_actor(inherited || taskledger._starters(retry_of));
  end if;
  return taskledger._starters(alert_for);
end $$;

comment on function taskledger._new_starters is
  'Internal: started_by for a schedule''s run, a retry or an onFailure task.';

create or replace function taskledger._has_started(person text, id uuid) returns boolean
language sql stable
return (
  select coalesce(person = any (t.owner || taskledger._starters(t.id)), false)
  from taskledger.tasks t where t.id = _has_started.id);

comment on function taskledger._has_started is
  'Internal: whether this person is a task''s owner or one of its starters, and so cannot approve it.';

-- Whoever replaces a schedule may keep what an earlier author chose, so earlier names are kept too.
create or replace function taskledger._note_schedule_author() returns trigger
language plpgsql as $$
begin
  new.started_by := taskledger._with_actor(new.started_by);
  return new;
end $$;

comment on function taskledger._note_schedule_author is
  'Internal: notes the operator who makes or replaces a schedule.';

create or replace trigger note_author
before insert or update of cron, time_zone, tool, arguments, owner, scopes on taskledger.schedules
for each row execute function taskledger._note_schedule_author();
