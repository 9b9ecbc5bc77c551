-- A list walks back from the newest task until its page is full, which for a rare tool or owner is
-- the whole table. No one index has all their tasks, since each claim would then have to write to it.
create or replace function taskledger._few_tasks(tool text, owner text) returns uuid[]
language plpgsql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
declare
  most constant integer := 2000;
  ids uuid[];
begin
  if owner is not null then
    ids := array(
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and not t.expired
      union all
      select t.id from taskledger.tasks t where t.owner = _few_tasks.owner and t.expired
      limit most + 1);
  end if;
  if tool is not null and (ids is null or cardinality(ids) > most) then
    ids := array(
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is null and t.worker is null
      union all
      select t.id from taskledger.tasks t where t.tool = _few_tasks.tool and t.worker is not null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and not t.suspect and t.held_for is null
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.queued_at is not null and t.suspect
      union all
      select t.id from taskledger.tasks t
      where t.tool = _few_tasks.tool and t.held_for is not null and t.finished_at is null
      limit most + 1);
  end if;
  return case when cardinality(ids) <= most then ids end;
end $$;

comment on function taskledger._few_tasks is
  'Internal: the ids of an owner''s tasks, or else of a tool''s. Null if each has more than 2,000.';
