-- Logical replication copies rows, and leaves the sequences at their start. An id that was drawn
-- then would collide, put a message out of order, or look slipped into a sealed part of the history.
create or replace function taskledger._restore_sequences() returns trigger
language plpgsql security definer
set search_path = pg_catalog, pg_temp set enable_seqscan = off set jit = off as $$
declare
  used bigint;
  serial record;
begin
  -- Under serializable, reading the last event would conflict with every transaction that writes
  -- one.
  if current_setting('transaction_isolation') = 'serializable'
    and (select is_called from taskledger.task_events_id_seq)
  then
    return null;
  end if;
  used := (select id from taskledger._last_event_id());
  if used <= (select last_value - (not is_called)::integer from taskledger.task_events_id_seq) then
    return null;
  end if;

  -- Two sessions at once could each set a sequence back behind what the other has drawn.
  perform pg_advisory_xact_lock(hashtextextended('taskledger sequences', 0));
  -- The sequence of task_events is set last, since other sessions go ahead as soon as it is right.
  for serial in
    select attrelid::regclass as relation, attname,
      pg_get_serial_sequence(attrelid::regclass::text, attname) as sequence
    from pg_attribute join pg_class c on c.oid = attrelid
    where relnamespace = 'taskledger'::regnamespace and attidentity <> '' and relname <> 'task_events'
  loop
    execute format(
      'select setval(%1$L, used) from %1$s, (select max(%2$I) as used from %3$s) as rows
      where used > last_value - (not is_called)::integer',
      serial.sequence, serial.attname, serial.relation);
  end loop;
  perform setval('taskledger.task_events_id_seq', used) from taskledger.task_events_id_seq
  where used > last_value - (not is_called)::integer;
  return null;
end $$;

comment on function taskledger._restore_sequences is
  'Internal: moves sequences that were reset past the ids that are in use.';

revoke execute on function taskledger._restore_sequences from public;

-- The other tables with a sequence are written only after an event is.
create or replace trigger restore_sequences before insert on taskledger.task_events
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.task_messages
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.task_joins
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.key_checks
execute function taskledger._restore_sequences();

create or replace trigger restore_sequences before insert on taskledger.file_removals
execute function taskledger._restore_sequences();
