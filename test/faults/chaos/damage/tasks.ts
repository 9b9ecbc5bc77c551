// Each entry is some damage, and what the checker must then say.
import {
  addNote,
  copyOf,
  dropNotes,
  EVENTS,
  editTold,
  ofKind,
  one,
  TASKS,
  unfinish,
} from "./edits.js";

export const OF_TASKS = {
  "a lost task": [`delete from ${TASKS} where id = ${ofKind("repeat")}`, /^lost/],
  "a changed ending": [
    `update ${TASKS} set status = 'failed' where id = ${ofKind("repeat")}`,
    /^changed/,
  ],
  "a gap in the history": [`delete from ${EVENTS} where event = 'woken'`, /^path: resumed while/],
  "a stored step that ran again": [
    addNote(ofKind("steps"), { did: "ran", step: "first", attempt: 99 }),
    /^rerun/,
  ],
  "a step with too few tries": [dropNotes(ofKind("tries"), "ran"), /^tries/],
  "an idempotency key that changed": [
    addNote(ofKind("fragile"), { did: "ran", step: "origin", value: "another" }),
    /^key/,
  ],
  "a double child": [copyOf(ofKind("branch")), /^double child: branch \d was made 2 times/],
  "an orphan that was never cancelled": [
    unfinish(one("arguments ->> 'kind' = 'parked'"), "signal"),
    /^orphan: its parent/,
  ],
  "an orphan whose handler still runs": [
    `insert into chaos.notes (note)
     select note || jsonb_build_object('did', 'entered', 'task', ${one("parent_step = 'holder'")})
     from chaos.notes where did = 'survived'`,
    /^orphan: its handler still runs/,
  ],
  "a parent left waiting": [unfinish(ofKind("tree"), "children"), /^left waiting/],
  "a double row": [
    `insert into chaos.rows values (${ofKind("rows")}, 'one')`,
    /^row: it has the rows \[one,one,two\]/,
  ],
  "a message that was not received": [editTold("inbox", "accepted", [1, 2, 3, 999]), /^message/],
  "a signal that was accepted and lost": [
    editTold("signals", "signals,byKey", ["other"]),
    /^signal/,
  ],
  "text that was emitted twice": [editTold("files", "files,output", "one one two three"), /^file/],
  "a cap that was passed": [
    `update ${TASKS} set arguments = arguments::jsonb || '{"customer": 0}' where tool = 'capped'`,
    /^cap: 3 ran at once for customer 0/,
  ],
  "a rate that was passed": [`update ${EVENTS} set at = now() where tool = 'metered'`, /^rate/],
  "a slot that never came back": [
    `delete from ${EVENTS} where event in ('started', 'resumed') and task_id in (
       select id from ${TASKS} where tool = 'capped' and arguments ->> 'label' = 'probe'
         and arguments ->> 'customer' = '0'
       order by attempt desc offset 1)`,
    /^slot: after the faults, customer 0 got 1 places/,
  ],
  "a time that ran twice": [copyOf(one("schedule = 'allow'")), /^double time/],
  "a failure without its alert": [
    `delete from ${TASKS} where id = ${one("tool = 'alert'")}`,
    /^alert: it is failed, and has 0/,
  ],
};
