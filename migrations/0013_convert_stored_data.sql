-- breaking
-- Brings what 0.1.0 and 0.2.0 stored to the present form.

select taskledger._act_as('migration');

-- A worker of those releases cannot go on. Its tasks are handed back, as at a shutdown, and the
-- fence refuses whatever it still sends.
update taskledger.tasks
set worker = null, lease_token = null, lease_until = null, suspect = false, updated_at = now(),
  queued_at = now(), wake_at = null, waiting_for = null
where worker is not null;

-- 0.2.0's drizzleExtensionStore queued its tasks, though no worker runs them.
update taskledger.tasks set queued_at = null, waiting_for = 'outside'
where tool = 'task-store' and queued_at is not null
  and not exists (select from taskledger.tools where name = 'task-store' and runs_on_worker);

-- 0.1.0 counted no runs.
update taskledger.tasks set runs = attempt where finished_at is null and runs < attempt;

update taskledger.tasks set asked_at = (taskledger._status_from_questions(id)).asked_at
where finished_at is null and exists (select from taskledger._questions(id));

-- The approval was given while this row was locked. Its follow-up clears only a task that is marked.
update taskledger.tasks set asked_at = updated_at
where finished_at is null and asked_at is null
  and status_message ^@ 'Waiting for approval by someone else';

-- These changes are not edits, and leave no event.
alter table taskledger.task_steps disable trigger record_step;

-- 0.1.0 kept no name with an answer, and asked only the task's owner.
update taskledger.task_steps s set settled_by = t.owner
from taskledger.tasks t
where t.id = s.task_id and s.kind = 'question' and s.state = 'done' and s.settled_by is null;

-- A 0.1.0 worker ran a step again although 0.2.0 had kept its failure. The value stands.
update taskledger.task_steps f set state = 'again'
where f.kind = 'failure' and f.state <> 'again' and exists (
  select from taskledger.task_steps s where (s.task_id, s.kind, s.name) = (f.task_id, 'step', f.name));

alter table taskledger.task_steps enable trigger record_step;

-- The tasks that one stems from stood only in its first event's message.
alter table taskledger.task_events disable trigger no_rewrite;

update taskledger.task_events
set source_ids = array(
  select found[1]::uuid
  from regexp_matches(message, '[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}', 'g') as found)
where event = 'created' and message is not null;

alter table taskledger.task_events enable trigger no_rewrite;
