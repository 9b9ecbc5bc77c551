-- A call that ran at the same time as `from_step` does not depend on it, and is kept if it
-- succeeded. If it failed, it is listed with `afresh` false, so that it is handled as in any
-- resume.
create or replace function taskledger._entries_from(id uuid, from_step text)
returns table (kind text, name text, afresh boolean)
language plpgsql stable as $$
#variable_conflict use_column
declare
  target taskledger.task_steps;
  cut integer;
  last_kept_at timestamptz;
begin
  select * into target from taskledger.task_steps s
  where s.task_id = id and s.name in (from_step, 'file:' || from_step)
    and s.kind not in ('patch', 'defaults', 'late', 'repeat', 'began', 'final', 'unheard', 'tail')
  order by s.name <> from_step, s.kind = 'failure' limit 1;
  if not found then
    raise exception 'Task % has no step or wait named "%"', id, from_step using errcode = 'TL400';
  end if;
  perform taskledger._raise_refusal(taskledger._from_refusal(from_step, target.inside), 'TL400');
  cut := coalesce(target.seq, target.call_seq, 2147483647);
  last_kept_at := (
    select max(greatest(s.created_at, s.settled_at)) from taskledger.task_steps s
    where s.task_id = id and s.seq < cut);

  return query
  with outermost as (
    select s.kind, s.name from taskledger.task_steps s
    where s.task_id = id and s.inside is null and s.kind not in ('defaults', 'repeat', 'final') and case
      when s.name = target.name and s.kind not in ('patch', 'late') then true
      when s.seq is not null then s.seq >= cut and coalesce(s.call_seq, s.seq) > cut
      when s.call_seq < 2147483647 then s.call_seq > cut
      -- Early signals, and steps that earlier releases stored with no seq, can only be ordered by
      -- time.
      when s.kind = 'step' and target.seq is not null then coalesce(s.created_at > last_kept_at, true)
      else s.created_at > target.created_at
    end
  )
  select *, true from outermost
  union all
  select s.kind, s.name, true from taskledger.task_steps s
  where s.task_id = id and s.inside in (select o.name from outermost o)
  union all
  select s.kind, s.name, false from taskledger.task_steps s
  where s.task_id = id and s.seq > cut and s.call_seq <= cut and s.next_calls is not null;
end $$;

comment on function taskledger._entries_from is
  'Internal: the entries of one call, and of all that came after it.';
