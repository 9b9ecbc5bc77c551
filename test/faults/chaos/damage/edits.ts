// SQL that leaves in a run's tables and notes what a bug would have left.
export const TASKS = "taskledger.tasks";
export const EVENTS = "taskledger.task_events";
export const one = (where) => `(select id from ${TASKS} where ${where} order by id limit 1)`;
export const ofKind = (kind) =>
  one(`arguments ->> 'kind' = '${kind}' and status = 'completed' and undo_of is null`);
export const copyOf = (id) => `
  create temp table copy as select * from ${TASKS} where id = ${id};
  update copy set id = gen_random_uuid();
  insert into ${TASKS} select * from copy`;
export const unfinish = (id, waitingFor) => `
  update ${TASKS} set status = 'working', waiting_for = '${waitingFor}',
    finished_at = null, expires_at = null, result = null, error = null
  where id = ${id}`;
export const addNote = (id, note) => `
  insert into chaos.notes (note) select jsonb_build_object('task', ${id}) || '${JSON.stringify(note)}'`;
export const dropNotes = (id, did) =>
  `delete from chaos.notes where task = ${id} and did = '${did}'`;
export const editNotes = (did, field, value) => `
  update chaos.notes set note = jsonb_set(note, '{${field}}', ${value}) where did = '${did}'`;
export const editTold = (kind, field, value) => `
  update chaos.notes set note = jsonb_set(note, '{value,${field}}', '${JSON.stringify(value)}')
  where note #>> '{value,kind}' = '${kind}'`;

export const ALWAYS_IN_TOUCH = `
  create or replace function chaos.silence(process int, since timestamptz, until timestamptz)
  returns interval language sql return interval '0'`;
