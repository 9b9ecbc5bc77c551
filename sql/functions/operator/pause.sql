create or replace function taskledger.pause(tool text default null, schedule text default null)
returns boolean
language sql
return (taskledger._set_paused(tool, schedule, true)).changed;

comment on function taskledger.pause is
  'Pauses the tool of this name, or else the schedule. Running attempts finish. Returns false if it was paused already.';
