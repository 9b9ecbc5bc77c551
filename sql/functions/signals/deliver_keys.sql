-- A sender and a task that opens its wait share no lock, so each may miss the other. Each therefore
-- leaves a row in key_checks, and whoever reads the one that committed later sees both.
create or replace function taskledger._deliver_keys(out woken uuid[], out more boolean)
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  batch_size constant integer := 500;
  keys text[];
  checks integer;
  due record;
begin
  woken := '{}';
  -- Two queues, so that a flood of keys that nobody waits for holds up no task.
  with taken as (
    delete from taskledger.key_checks where ctid = any (array(
      select c.ctid from (values (true), (false)) as line (awaited)
      cross join lateral (
        select c.ctid from taskledger.key_checks c
        where c.awaited = line.awaited order by c.id limit batch_size for update skip locked
      ) as c))
    returning key
  )
  select array_agg(distinct key), count(*) into keys, checks from taken;

  for due in
    select w.task_id, w.name
    from unnest(keys) as k (key)
    cross join lateral taskledger._due_waits(k.key) as w
    cross join lateral (
      select from taskledger.tasks t where t.id = w.task_id and t.finished_at is null
      for no key update skip locked
    ) as held
    limit batch_size
  loop
    if taskledger._take_key(due.task_id, due.name) then
      perform taskledger._wake(due.task_id);
      woken := woken || due.task_id;
    end if;
  end loop;

  -- What is left is past the batch, or its task is locked.
  insert into taskledger.key_checks (key, awaited)
  select k.key, true from unnest(keys) as k (key)
  cross join lateral (select from taskledger._due_waits(k.key) limit 1) as w;
  -- Locked tasks alone are no reason to come back at once.
  more := cardinality(woken) = batch_size or (checks >= batch_size and not found);
end $$;

comment on function taskledger._deliver_keys is
  'Internal: gives a batch of open waits the signals of their keys, and wakes their tasks.';
