// Each entry is some damage, and what the checker must then say.
import {
  ALWAYS_IN_TOUCH,
  addNote,
  dropNotes,
  EVENTS,
  editNotes,
  editTold,
  ofKind,
  one,
  TASKS,
} from "./edits.js";

const FINISHED = ofKind("order");
const UNDONE = one("arguments ->> 'kind' = 'failed order' and status = 'failed'");

export const OF_EFFECTS = {
  "both branches of a race": [addNote(ofKind("race"), { did: "took", step: "other" }), /^branch/],
  "a model's reply that changed": [
    addNote(ofKind("agent"), { did: "held", step: "agent:1", value: "another" }),
    /^branch: its runs saw different values of agent:1/,
  ],
  "a model's reply that was paid for twice": [
    addNote(ofKind("agent"), { did: "ran", step: "agent:1", attempt: 99 }),
    /^rerun: the stored step agent:1/,
  ],
  "a losing question that stayed open": [
    `update ${EVENTS} set event = 'asked', message = 'n' where event = 'started' and task_id = ${ofKind("contest")};
     delete from ${EVENTS} where event in ('withdrawn', 'answered')`,
    /^loser/,
  ],
  "an order that was both finished and undone": [
    addNote(FINISHED, { did: "undid", step: "charge" }),
    /^undo: it finished, and charge was undone/,
  ],
  "a finished order with an undo task": [
    `update ${TASKS} set undo_of = ${FINISHED} where id = ${one("undo_of is not null")}`,
    /^undo: it finished, and has an undo/,
  ],
  "a finished order that was never charged": [
    dropNotes(FINISHED, "effect"),
    /^undo: it finished without the effect of charge/,
  ],
  "a failed order with no undo task": [
    `delete from ${TASKS} where undo_of = ${UNDONE}`,
    /^undo: it began .* its undos are \[\]/,
  ],
  "an effect that was not undone": [
    editNotes("undid", "value,idempotencyKey", `'"another"'`),
    /^undo: the effect of charge was not undone/,
  ],
  "a transaction that was undone twice": [
    `insert into chaos.rows values (${UNDONE}, 'undo reserve')`,
    /^undo: it has the rows/,
  ],
  "the undo of a step that had not begun": [
    `delete from ${EVENTS} where event = 'step_began' and message = 'ship'`,
    /^undo: ship was undone, and had not begun/,
  ],
  "an undo with another value": [
    editNotes("undid", "value,value", "'0'"),
    /^undo: that of charge did not get/,
  ],
  "undos out of order": [
    `update chaos.notes set line = default where task = ${UNDONE} and note ->> 'step' = 'ship'`,
    /^undo: they ran in the order/,
  ],
  "an undo before its step's effect": [
    `${ALWAYS_IN_TOUCH}; update chaos.notes set line = default where did = 'effect'`,
    /^early undo/,
  ],
  "a retry beside its undo": [
    `update ${EVENTS} set event = 'started' where event = 'created' and message like 'Retry of %';
     update ${EVENTS} set id = default where event = 'completed'
       and task_id in (select id from ${TASKS} where undo_of is not null)`,
    /^early retry/,
  ],
  "a resume of what was undone": [editTold("failed order", "resumed", true), /^resume: it was/],
  "an order that was both shipped and refunded": [
    `${addNote(FINISHED, { did: "took", step: "refunded" })};
     update ${TASKS} set arguments = arguments::jsonb || '{"kind": "refund"}' where id = ${FINISHED}`,
    /^refund: it was both/,
  ],
  "a refund in an order that succeeded": [
    `update chaos.notes set note = note || '{"step": "shipped"}' where did = 'took';
     update ${TASKS} set status = 'failed' where arguments ->> 'kind' = 'refund'`,
    /^refund: it is failed, and was not refunded/,
  ],
  "another attempt after a refund": [
    `update ${TASKS} set arguments = arguments::jsonb || '{"kind": "refund"}' where id = ${ofKind("flaky")}`,
    /^refund: it got another attempt/,
  ],
};
