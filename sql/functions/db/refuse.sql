create or replace function taskledger._refuse() returns trigger
language plpgsql as $$
begin
  raise exception '% on taskledger.% is refused: %', tg_op, tg_table_name, tg_argv[0]
    using errcode = 'TL409';
end $$;

comment on function taskledger._refuse is
  'Internal: refuses the statement that fired it.';

create or replace trigger starts_working before insert on taskledger.tasks
for each row when (new.status <> 'working')
execute function taskledger._refuse('a task starts as working');

create or replace trigger no_truncate before truncate on taskledger.tasks
execute function taskledger._refuse('use DELETE, which the history records');

create or replace trigger no_truncate before truncate on taskledger.task_steps
execute function taskledger._refuse('use DELETE, which the history records');

create or replace trigger no_rewrite before update or truncate on taskledger.task_events
execute function taskledger._refuse('history is append-only');

create or replace trigger no_delete before delete on taskledger.task_events
for each statement when (current_setting('taskledger.pruning', true) is distinct from 'on')
execute function taskledger._refuse('history is append-only, and only taskledger prune removes it');
