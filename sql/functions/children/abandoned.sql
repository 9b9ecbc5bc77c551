-- A large tree is cancelled in batches. Meanwhile, this keeps the rest of it from starting.
create or replace function taskledger._is_abandoned(parent_id uuid, parent_step text) returns boolean
language plpgsql stable
set plan_cache_mode = force_generic_plan set jit = off set enable_seqscan = off as $$
declare
  waits boolean;
begin
  while parent_step is not null loop
    select t.parent_id, t.parent_step, t.finished_at is null and (
      select s.state = 'waiting' from taskledger.task_steps s
      where (s.task_id, s.kind, s.name) = (t.id, 'children', _is_abandoned.parent_step))
    into parent_id, parent_step, waits
    from taskledger.tasks t where t.id = _is_abandoned.parent_id;
    if waits is not true then
      return true;
    end if;
  end loop;
  return false;
end $$;

comment on function taskledger._is_abandoned is
  'Internal: whether a child''s parent, or one further up, no longer waits for it.';

create or replace function taskledger._cancel_abandoned(ids uuid[]) returns void
language sql as $$
  update taskledger.tasks set status = 'cancelled', status_message = 'Its parent no longer waits for it'
  where id = any (ids) and finished_at is null
$$;

comment on function taskledger._cancel_abandoned is
  'Internal: cancels children that nobody waits for. The caller holds their rows.';

-- A transaction cancels a bounded number of children, so that a cancel returns soon for any size of
-- tree. A statement costs about as much as ten rows.
create or replace function taskledger._cancels_left(spend integer default null) returns integer
language plpgsql as $$
declare
  spent integer := coalesce(nullif(current_setting('taskledger.cancels', true), '')::integer, 0);
begin
  if spend is not null then
    spent := set_config('taskledger.cancels', (spent + 10 + spend)::text, true);
  end if;
  return greatest(1000 - spent, 0);
end $$;

comment on function taskledger._cancels_left is
  'Internal: how many more children this transaction may cancel, after those that it spends.';
