create or replace function taskledger.unpause(tool text default null, schedule text default null)
returns boolean
language sql
return (taskledger._set_paused(tool, schedule, false)).changed;

comment on function taskledger.unpause is
  'Ends the pause of the tool of this name, or else of the schedule. Returns false if it was not paused.';
