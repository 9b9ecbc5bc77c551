// Each entry is some damage, and what the checker must then say.
import { ALWAYS_IN_TOUCH, copyOf, EVENTS, editNotes, one, TASKS } from "./edits.js";

const HOOKED = one("tool = 'announce'");
const OUTAGE_END =
  "(select min((note ->> 'at')::timestamptz) from chaos.notes where did = 'outage')";

export const OF_EVENTS = {
  "an event that started no hook": [
    `delete from ${TASKS} where id = ${HOOKED}`,
    /^hook: 1 of its events were due, and 0/,
  ],
  "an event that started a hook twice": [copyOf(HOOKED), /^hook: 1 of its events were due, and 2/],
  "a hook that heard of its own task": [
    `update ${TASKS} set hook_for = id where id = ${HOOKED}`,
    /^hook: 0 of its events were due, and 1/,
  ],
  "a lost webhook": [
    "delete from chaos.notes where did = 'posted' and note ->> 'to' = 'ann'",
    /^webhook: ann never heard/,
  ],
  "a webhook of another's task": [editNotes("posted", "to", `'"ann"'`), /^webhook: ann was sent/],
  "a webhook that came again under a new id": [
    `insert into chaos.notes (note)
     select note || '{"webhookId": "another"}' from chaos.notes where did = 'posted' limit 1`,
    /^webhook: .* several ids/,
  ],
  "an outage that cost a lease": [
    `${ALWAYS_IN_TOUCH};
     update ${EVENTS} set event = 'lease_lapsed', at = ${OUTAGE_END}
     where task_id = ${HOOKED}`,
    /^outage/,
  ],
  "an outage that cost a lease after its worker had thawed": [
    `${ALWAYS_IN_TOUCH};
     update ${EVENTS} set event = 'lease_lapsed', message = 'worker:host:1:a', at = ${OUTAGE_END}
     where task_id = ${HOOKED};
     insert into chaos.lapses values (${HOOKED}, ${OUTAGE_END} - interval '1.5 s');
     insert into chaos.notes (note) select jsonb_build_object('did', 'fault', 'name', 'freeze',
       'pid', 1, 'since', ${OUTAGE_END} - interval '2 s', 'at', ${OUTAGE_END} - interval '1 s')`,
    /^outage/,
  ],
};
