-- Returns whether any task came back. A bucket with a task that is locked stays due.
create or replace function taskledger._release_held(buckets text[]) returns boolean
language plpgsql as $$
declare
  released boolean;
begin
  buckets := array(
    select b.id from taskledger.rate_buckets b where b.id = any (buckets) and b.release_at is not null
    for no key update skip locked);
  if cardinality(buckets) = 0 then
    return false;
  end if;

  update taskledger.tasks t set held_for = null
  where t.id = any (array(
    select h.id from taskledger.tasks h where h.held_for = any (buckets) and h.finished_at is null
    for no key update skip locked));
  released := found;
  update taskledger.rate_buckets b
  set release_at = (
    select now() from taskledger.tasks h where h.held_for = b.id and h.finished_at is null limit 1)
  where b.id = any (buckets);
  return released;
end $$;

comment on function taskledger._release_held is
  'Internal: puts the tasks that these rates hold back into the queue''s index again.';

create or replace function taskledger._release_on_change() returns trigger
language plpgsql as $$
begin
  -- Claims write these buckets in another order, so keep them out.
  perform pg_advisory_xact_lock(taskledger._limit_lock(l.id))
  from jsonb_to_recordset(taskledger._limits_of(old)) as l (id text, rate float8)
  where l.rate is not null order by l.id;
  update taskledger.rate_buckets b set release_at = now()
  where b.id = any (array(
    select t.held_for from taskledger.tasks t
    where t.held_for is not null and t.finished_at is null and t.tool = old.name));
  return null;
end $$;

comment on function taskledger._release_on_change is
  'Internal: has a tool''s held tasks looked at again when its limits change.';

create or replace trigger release_on_change after update of limits on taskledger.tools
for each row when (old.limits is not null and old.limits::text is distinct from new.limits::text)
execute function taskledger._release_on_change();

create or replace function taskledger._release_on_move() returns trigger
language plpgsql as $$
begin
  new.held_for := null;
  return new;
end $$;

comment on function taskledger._release_on_move is
  'Internal: puts a held task back into the queue''s index when an edit moves it to another lane.';

create or replace trigger release_on_move before update of tool, owner on taskledger.tasks
for each row when (old.held_for is not null and (new.tool, new.owner) <> (old.tool, old.owner))
execute function taskledger._release_on_move();

create or replace function taskledger._release_on_reset() returns trigger
language plpgsql as $$
begin
  update taskledger.tasks t set held_for = null where t.held_for = old.id and t.finished_at is null;
  return null;
end $$;

comment on function taskledger._release_on_reset is
  'Internal: puts held tasks back into the queue''s index when their bucket is deleted by hand.';

create or replace trigger release_on_reset after delete on taskledger.rate_buckets
for each row when (old.release_at is not null)
execute function taskledger._release_on_reset();
