-- A URL is assumed to be sent out by the step that asked for it, or else by the next step, child or
-- question. If a resume runs that call again, it gets a new URL, which the earlier job cannot
-- answer. Otherwise nobody will post a second time, so the URL moves over with what was posted to
-- it.
create or replace function taskledger._move_callbacks(from_id uuid, to_id uuid, dropped text[])
returns void
language plpgsql set enable_seqscan = off set jit = off as $$
declare
  actor text := taskledger._actor();
  callback record;
  posted json;
begin
  for callback in select * from taskledger.callbacks c where c.task_id = from_id for update loop
    continue when dropped <> '{}' and coalesce('step ' || callback.inside, (
      select s.kind || ' ' || s.name from taskledger.task_steps s, taskledger.task_steps asked
      where (asked.task_id, asked.kind, asked.name) = (from_id, 'step', 'callback:' || callback.name)
        and s.task_id = from_id and s.kind in ('step', 'failure', 'children', 'question')
        and s.inside is null and s.name not like 'callback:%'
        and coalesce(s.call_seq, s.seq) > asked.seq
      order by coalesce(s.call_seq, s.seq), s.kind = 'failure', s.name limit 1
    )) in (
      -- A step that failed keeps its idempotency key, so the other system may have the old URL.
      select entry from unnest(dropped) as entry where entry not like 'failure %');

    update taskledger.callbacks c set task_id = to_id, late_value = null where c.hash = callback.hash;
    posted := coalesce(callback.late_value, (
      select s.value from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (from_id, 'signal', callback.name) and s.state = 'done'));
    if posted is not null then
      perform taskledger._call_back(callback.hash, posted);
      perform taskledger._act_as(actor);
    end if;
  end loop;
end $$;

comment on function taskledger._move_callbacks is
  'Internal: points a task''s callback URLs at the task that resumes it.';
