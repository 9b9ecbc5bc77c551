import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { describeWithBinaries } from "../support/database.js";
import { NO_OPTIMIZING } from "../support/spawn.js";
import { check } from "./chaos/checker.js";
import { KINDS } from "./chaos/kinds.js";
import { runChaos } from "./chaos/run.js";

// Far above what it needs: on a busy machine, each start of a process can take half a minute.
const limitMs = 420_000;
const timeout = limitMs + 60_000;
const SHORT = { limitMs, nodeFlags: NO_OPTIMIZING };

const TASKS = "taskledger.tasks";
const EVENTS = "taskledger.task_events";
const one = (where) => `(select id from ${TASKS} where ${where} order by id limit 1)`;
const ofKind = (kind) => one(`arguments ->> 'kind' = '${kind}' and status = 'completed'`);
const copyOf = (id) => `
  create temp table copy as select * from ${TASKS} where id = ${id};
  update copy set id = gen_random_uuid();
  insert into ${TASKS} select * from copy`;
const unfinish = (id, waitingFor) => `
  update ${TASKS} set status = 'working', waiting_for = '${waitingFor}',
    finished_at = null, expires_at = null, result = null, error = null
  where id = ${id}`;
const addNote = (id, note) => `
  insert into chaos.notes (note) select jsonb_build_object('task', ${id}) || '${JSON.stringify(note)}'`;
const editTold = (kind, field, value) => `
  update chaos.notes set note = jsonb_set(note, '{value,${field}}', '${JSON.stringify(value)}')
  where note #>> '{value,kind}' = '${kind}'`;

/** What the bug would have left in the database or the notes, and what the checker must then say. */
const DAMAGE = {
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
  "both branches of a race": [addNote(ofKind("race"), { did: "took", step: "other" }), /^branch/],
  "a step with too few tries": [
    `delete from chaos.notes where task = ${ofKind("tries")} and note ->> 'did' = 'ran'`,
    /^tries/,
  ],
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
     from chaos.notes where note ->> 'did' = 'survived'`,
    /^orphan: its handler still runs/,
  ],
  "a parent left waiting": [unfinish(ofKind("tree"), "children"), /^left waiting/],
  "a double row": [
    `insert into chaos.rows values (${ofKind("rows")}, 'one')`,
    /^row: it has the rows \[one,one,two\]/,
  ],
  "a message that was not received": [editTold("inbox", "accepted", [1, 2, 3, 999]), /^message/],
  "two approvals that both counted": [
    editTold("approval", "approvers", ["ann", "bob"]),
    /^approval/,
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

describeWithBinaries("a short run of faults, with an upgrade", () => {
  let run: object;
  beforeAll(async () => {
    run = await runChaos({ ...SHORT, seed: 1, tasks: 500, faults: 8, callers: 20 });
  }, timeout);
  afterAll(() => run?.remove());

  test("breaks no guarantee, in any kind of task", async () => {
    expect(run.violations).toEqual([]);
    const kinds = await run.sql`
      select distinct note #>> '{value,kind}' from chaos.notes where note ->> 'did' = 'told'`.values();
    expect(kinds.flat().sort()).toEqual(Object.keys(KINDS).sort());
  });

  test.each(Object.keys(DAMAGE))("has a checker that finds %s", async (name) => {
    const [damage, violation] = DAMAGE[name];
    // As a replica, the connection fires none of the triggers that guard the tables.
    await run.sql.unsafe("begin; set local session_replication_role = replica");
    onTestFinished(() => run.sql`rollback`);
    await run.sql.unsafe(damage);
    expect(await check(run.sql)).toContainEqual(expect.stringMatching(violation));
  });
});

describeWithBinaries("a short run of freezes", { timeout }, () => {
  test("shows stale writes once the fencing is taken away", async () => {
    // A stale write needs a freeze to catch a worker at the right moment, which one run may miss.
    const violations = [];
    for (let seed = 2; seed < 6 && !violations.some((each) => /^stale/.test(each)); seed++) {
      const sizes = { seed, tasks: 60, faults: 3, callers: 30 };
      const run = await runChaos({ ...SHORT, ...sizes, withoutFencing: true });
      await run.remove();
      violations.push(...run.violations);
    }
    expect(violations).toContainEqual(expect.stringMatching(/^stale/));
  });
});
