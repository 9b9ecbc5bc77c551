-- Three lapses in a row, with no step, wait or throw between them, make a task a suspect.
create or replace function taskledger._strikes_left(id uuid) returns integer
language plpgsql stable as $$
begin
  return 3 - (
    select count(*) from taskledger.task_events e
    where e.task_id = _strikes_left.id and e.event = 'lease_lapsed' and e.id > (
      select coalesce(max(p.id), 0) from taskledger.task_events p
      where p.task_id = _strikes_left.id and p.event in ('step_saved', 'waiting', 'retrying')));
end $$;

comment on function taskledger._strikes_left is
  'Internal: how many more lapses make a task a suspect. Negative once it is one and lapses again.';
