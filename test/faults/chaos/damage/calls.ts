// Each entry is some damage, and what the checker must then say.
import { addNote, dropNotes, EVENTS, editNotes, ofKind, one, TASKS } from "./edits.js";

const call = (where) =>
  one(`arguments ->> 'kind' = 'call' and parent_id is null and origin_id is null and ${where}`);
const PAID = call("tool like '%pay' and status = 'completed'");
const DECLINED = call("status_message like '%declined%'");
const FORBIDDEN = call("status_message like '%do not allow%'");
const APPROVAL = ofKind("approval");
const atServer = (id, did) => `
  insert into chaos.notes (note)
  select jsonb_build_object('call', arguments -> 'n', 'did', '${did}') from ${TASKS} where id = ${id}`;
const answerAll = (action) =>
  `update ${EVENTS} set detail = '{"action": "${action}"}' where event = 'answered'`;

export const OF_CALLS = {
  "a call that was sent twice": [atServer(PAID, "received"), /^twice/],
  "a declined call that was sent": [atServer(DECLINED, "received"), /^declined: a call was made/],
  "a forbidden call that was sent": [
    atServer(FORBIDDEN, "received"),
    /^declined: .* a rule forbids/,
  ],
  "an agent's tool that ran though it was declined": [
    `${answerAll("decline")}; delete from chaos.notes where did in ('received', 'made');
     ${addNote(ofKind("agent"), { did: "made" })}`,
    /^declined: a call was made/,
  ],
  "a call before its approval": [
    `${answerAll("accept")}; ${addNote(APPROVAL, { did: "made", at: new Date(0) })}`,
    /^approval: a call was made before/,
  ],
  "an approved call that was never made": [
    `${answerAll("accept")}; ${dropNotes(APPROVAL, "made")}`,
    /^approval: it completed without/,
  ],
  "two answers that both counted": [
    `${editNotes("voted", "value,0,counted", "'true'")}; ${editNotes("voted", "value,1,counted", "'true'")}`,
    /^approval: \w+ was told/,
  ],
  "an answer that nobody sent": [dropNotes(APPROVAL, "voted"), /^approval: .* nobody sent/],
  "a handler that got another answer": [
    addNote(APPROVAL, { did: "held", step: "ok", value: {} }),
    /^approval: the handler got/,
  ],
  "a call in another owner's name": [editNotes("received", "as", `'"east"'`), /^identity/],
  "a token in a result": [
    `update ${TASKS} set result = '{"structuredContent": {"n": "credential.north.1"}}' where id = ${PAID}`,
    /^leak/,
  ],
  "a result that no server gave": [
    "delete from chaos.notes where did = 'replied'",
    /^call: it is completed/,
  ],
  "a server's answer that was lost": [
    `update ${TASKS} set lapses = 0, status = 'failed' where id = ${PAID}`,
    /^call: the server's answer was lost/,
  ],
  "a call that failed without a cause": [
    `update ${TASKS} set status_message = 'Oops' where id = ${DECLINED}`,
    /^call: it failed with "Oops"/,
  ],
  "a resume that overcame a refusal": [
    `update ${TASKS} set status = 'cancelled' where retry_of = ${FORBIDDEN}`,
    /^resume: that of a refused/,
  ],
};
