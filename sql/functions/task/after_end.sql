-- A task can end in many ways, even by a bare UPDATE, so a trigger does what must follow. It never
-- waits for a lock: work on a locked row is left in follow_ups.
create or replace function taskledger._after_end() returns trigger
language plpgsql set enable_nestloop = off set jit = off as $$
declare
  ended record;
begin
  -- Most statements have no such row, and should not pay for the join below.
  if not exists (
    select from new_rows n where n.finished_at is not null
      and (n.root_id is not null or n.has_children or n.status = 'failed' or n.is_error
        or n.has_messages or (n.status = 'cancelled' and (n.has_undo or n.undo_of is not null)))
  ) then
    return null;
  end if;

  select
    array_agg(n.id) filter (where n.root_id is not null) as children,
    array_agg(o.waiting_for = 'turn') filter (where n.root_id is not null) as unstarted,
    array_agg(n.id) filter (where n.root_id is not null and o.waiting_for = 'diverged') as diverged,
    array_agg(n.id) filter (where n.has_children) as parents,
    array_agg(n.root_id) filter (where n.root_id is not null and o.asked_at is not null) as roots,
    array_agg(n.id) filter (where n.alert_for is null and (n.status = 'failed' or n.is_error
      or (n.status = 'cancelled' and n.undo_of is not null))) as failed,
    array_agg(n.id) filter (where n.has_messages) as with_messages,
    array_agg(n.id) filter (where n.has_undo and taskledger._is_undone(n)) as undone
  into ended
  from new_rows n join old_rows o using (id)
  where n.finished_at is not null and o.finished_at is null;

  if ended.diverged is not null then
    perform taskledger._give_time_back(id) from unnest(ended.diverged) as id;
  end if;
  perform taskledger._follow_ends(
    ended.children, ended.unstarted, ended.parents || ended.roots, ended.failed, ended.undone,
    ended.with_messages);
  return null;
end $$;

comment on function taskledger._after_end is
  'Internal: does all that follows from the end of a task.';

-- Named to fire after the history's triggers, so that a task's end is recorded before its effects.
create or replace trigger then_after_end after update on taskledger.tasks
referencing old table as old_rows new table as new_rows
execute function taskledger._after_end();
