create or replace function taskledger._lock_owner(owner text) returns void
language sql
return pg_advisory_xact_lock(hashtextextended('taskledger owner ' || owner, 0));

comment on function taskledger._lock_owner is
  'Internal: makes an owner''s starts under a limit take turns.';

-- `inserted` is 1 if the new task is already among those counted, and otherwise 0.
create or replace function taskledger._check_unfinished(owner text, at_most integer, inserted integer)
returns void
language plpgsql strict as $$
begin
  perform taskledger._lock_owner(owner);
  if taskledger._count_unfinished(owner, at_most + inserted) >= at_most + inserted then
    raise exception
      'You have reached the limit of % unfinished tasks. Wait for one to end, or cancel one.',
      at_most using errcode = 'TL429';
  end if;
end $$;

comment on function taskledger._check_unfinished is
  'Internal: refuses a new task if its owner has too many unfinished.';
