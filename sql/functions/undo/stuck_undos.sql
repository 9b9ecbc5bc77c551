create or replace view taskledger._stuck_undos as
select t.id, t.tool
from taskledger.tasks t
where taskledger._is_open_undo(t) and (t.finished_at is not null or t.created_at < now()
  - case t.waiting_for when 'earlier' then interval '1 minute' else interval '1 hour' end);

comment on view taskledger._stuck_undos is
  'Internal: the undos that need an operator, however long ago they stopped.';
comment on column taskledger._stuck_undos.id is 'The undo.';
comment on column taskledger._stuck_undos.tool is 'The name of the tool.';
