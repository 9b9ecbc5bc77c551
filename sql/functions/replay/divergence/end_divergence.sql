-- It waits for no lock, so a task whose row another transaction holds keeps its deadline.
create or replace function taskledger._give_time_back(id uuid) returns void
language plpgsql set jit = off set enable_seqscan = off as $$
declare
  ended taskledger.divergences;
  lost interval;
  held record;
begin
  delete from taskledger.divergences d where d.task_id = id returning * into ended;
  lost := now() - ended.since;
  for held in
    select t.id, t.parent_id, t.parent_step, h.deadline + lost as deadline
    from unnest(ended.held_ids, ended.deadlines) as h (id, deadline)
    join taskledger.tasks t on t.id = h.id
  loop
    update taskledger.tasks t set deadline_at = held.deadline
    where t.id = any (array(
      -- Another diverged child may have moved it further.
      select own.id from taskledger.tasks own
      where own.id = held.id and own.finished_at is null and own.deadline_at < held.deadline
      for no key update skip locked
    ) || array(
      -- The map's items that waited for their turn behind it. They can be many, so when several
      -- children of one map diverged together, only the first moves their deadlines.
      select c.id from taskledger.tasks c
      where (c.parent_id, c.parent_step) = (held.parent_id, held.parent_step)
        and c.waiting_for = 'turn' and c.deadline_at < held.deadline - lost / 2
      for no key update skip locked));
  end loop;
  insert into taskledger.follow_ups (task_id) select ended.root_id where ended.root_id is not null;
end $$;

comment on function taskledger._give_time_back is
  'Internal: ends a divergence, and moves the deadlines that it had stopped.';

-- The caller holds the task's row.
create or replace function taskledger._end_divergence(id uuid) returns void
language plpgsql as $$
begin
  perform taskledger._give_time_back(id);
  update taskledger.tasks t
  set queued_at = now(), waiting_for = null, updated_at = now(),
    status = shown.status, status_message = shown.message, asked_at = shown.asked_at
  from taskledger._status_from_questions(_end_divergence.id) as shown
  where t.id = _end_divergence.id;
end $$;

comment on function taskledger._end_divergence is
  'Internal: queues a diverged task.';
