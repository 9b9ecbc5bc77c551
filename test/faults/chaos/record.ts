// Each task with all that is known of it, a page at a time.
const PAGE = 2000;

// Another server knows a call only by its number.
const recordsOf = (where) => `
  select t.id, t.tool, t.owner, t.status, t.status_message, t.attempt, t.failures, t.lapses, t.arguments,
    t.result, t.parent_id, t.parent_index, t.scheduled_at, t.origin_id, t.retry_of, t.undo_of,
    array(select json_build_object('event', event, 'actor', actor, 'message', message,
        'attempt', attempt, 'status', status, 'at', at, 'detail', detail)
      from taskledger.task_events where task_id = t.id order by id) as events,
    array(select json_build_object('name', name, 'value', value) from taskledger.task_steps
      where task_id = t.id and kind = 'step') as steps,
    array(select note from chaos.notes where task = t.id order by line)
      || array(select note from chaos.notes
        where t.arguments ->> 'kind' = 'call' and note ->> 'call' = t.arguments ->> 'n') as notes,
    array(select step from chaos.rows where task = t.id) as rows,
    array(select status::text from taskledger.tasks where undo_of = t.id) as undos
  from taskledger.tasks t where t.id > $1 and ${where} order by t.id limit ${PAGE}`;

export async function* records(sql, where) {
  for (let after = "00000000-0000-0000-0000-000000000000"; after; ) {
    const page = await sql.unsafe(recordsOf(where), [after]);
    yield* page;
    after = page.at(-1)?.id;
  }
}

export const noted = ({ notes }, what) => notes.filter(({ did }) => did === what);
export const stored = ({ steps }, step) => steps.find(({ name }) => name === step)?.value;
