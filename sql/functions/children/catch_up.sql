-- Afterwards the successors of the failed children are locked, so none can be resumed a second
-- time, and each that has succeeded has given the parent its result.
create or replace function taskledger._catch_up(id uuid, name text) returns void
language plpgsql set jit = off as $$
#variable_conflict use_variable
declare
  locked uuid[];
  successors uuid[];
  lost record;
begin
  loop
    successors := array(select s.task from taskledger._successors(id, name) s order by s.task);
    exit when successors = locked;
    perform from taskledger.tasks t where t.id = any (successors) order by t.id for no key update;
    locked := successors;
  end loop;

  select o.index, o.failure into lost
  from taskledger._successors(id, name) s
  cross join lateral (
    select * from taskledger.child_outcomes o
    where (o.task_id, o.name, o.index) = (id, name, s.index) offset 0
  ) as o
  where s.task is null and o.had_journal
  order by o.index limit 1;
  if found then
    raise exception 'The child "%" (item %) is not run again: it has been removed, and with it the record of what it had done. It had ended with: % To run it from the start, resume from "%".',
      name, lost.index, regexp_replace(lost.failure, '\.?$', '.'), name using errcode = 'TL400';
  end if;

  update taskledger.child_outcomes o
  set child_id = t.id, status = t.status, result = t.result, failure = null, latest_id = null
  from taskledger._successors(id, name) s join taskledger.tasks t on t.id = s.task
  where s.succeeded and (o.task_id, o.name, o.index) = (id, name, s.index);
end $$;

comment on function taskledger._catch_up is
  'Internal: brings the failed outcomes of a resumed call or map up to date.';
