-- An erased id becomes the nil id, so that the bulk change still reports the task. A locked batch
-- is skipped: it is being changed, which empties it, and waiting could deadlock.
create or replace function taskledger._erase_selected(ids uuid[]) returns void
language sql set jit = off as $$
  update taskledger.selection_batches b
  set task_ids = array(
      select case when id = any (ids) then '00000000-0000-0000-0000-000000000000' else id end
      from unnest(b.task_ids) as id),
    outcome = jsonb_set(b.outcome::jsonb, '{refused}', (b.outcome -> 'refused')::jsonb - ids::text[])
  where (b.selection_id, b.number) in (
    select s.selection_id, s.number from taskledger.selection_batches s
    where (s.outcome -> 'refused')::jsonb ?| ids::text[]
      or (select bool_or(id in (select unnest(ids))) from unnest(s.task_ids) as id)
    for update skip locked)
$$;

comment on function taskledger._erase_selected is
  'Internal: takes the ids of erased tasks out of the selections of bulk changes.';
