import fc from "fast-check";
import { expect, test } from "vitest";
import { describeOnPostgres } from "../support/database.js";
import { auditedDatabase } from "./fixture.js";

const EVENTS = "taskledger.task_events";
const COLUMNS = "task_id, at, event, status, attempt, tool, owner, actor, db_user, message, detail";
const TABLES = ["task_events", "tasks", "seals"];

const change = (assignment) => (e) => `update ${EVENTS} set ${assignment} where id = ${e.id}`;
const remove = (e) => `delete from ${EVENTS} where id = ${e.id};`;
const blank = change("owner = null, actor = 'erased', message = null, detail = null");
const unsalt = (e) => `select taskledger._destroy_salts('{${e.id}}');`;
const copy = (id) => (e) =>
  `
  insert into ${EVENTS} (id, ${COLUMNS}) overriding system value
  select ${id}, ${COLUMNS} from ${EVENTS} where id = ${e.id}`;
const record = (event, taskId, detail) => `
  insert into ${EVENTS} (event, task_id, actor, detail)
  values ('${event}', ${taskId ? `'${taskId}'` : null}, 'cli', json_build_object(${detail}));`;
const changeTask = (assignment) => (e) =>
  `update taskledger.tasks set ${assignment} where id = '${e.task_id}'`;

/** Each takes a sealed event of a finished task, and must be reported with that event's id. */
const ON_EVENT = {
  task_id: change("task_id = gen_random_uuid()"),
  "no task_id": change("task_id = null"),
  at: change("at = at + interval '1 microsecond'"),
  "endless at": change("at = 'infinity'"),
  event: change("event = 'woken'"),
  status: change("status = null"),
  attempt: change("attempt = attempt + 1"),
  tool: change("tool = tool || ' '"),
  owner: change("owner = 'mallory'"),
  actor: change("actor = 'mallory'"),
  db_user: change("db_user = 'mallory'"),
  message: change("message = concat(message, '')|| ' '"),
  detail: change("detail = 'null'"),
  source_ids: change("source_ids = array[gen_random_uuid()]"),
  removal: remove,
  "new id": (e) => `${copy(`nextval('${EVENTS}_id_seq')`)(e)}; ${remove(e)}`,
  reordering: (e, other) => `
    update ${EVENTS} e set (${COLUMNS}) = (
      select ${COLUMNS} from ${EVENTS} where id = ${e.id} + ${other.id} - e.id)
    where id in (${e.id}, ${other.id})`,
  "prune of an earlier time": (e) =>
    remove(e) + record("pruned", null, `'before', now() - interval '1 day', 'through', ${e.id}`),
  "prune of the future": (e) =>
    remove(e) + record("pruned", null, `'before', now() + interval '1 day', 'through', ${e.id}`),
  "prune with no extent": (e) =>
    remove(e) + record("pruned", null, "'before', now(), 'removed', 1"),
  "prune of one event": (e) =>
    remove(e) + record("pruned", null, `'before', now(), 'removed', 1, 'through', ${e.id}`),
  "erasure with no record": (e) => `${blank(e)}; ${unsalt(e)}`,
  "erasure recorded for another event": (e, other) =>
    `${blank(e)}; ${unsalt(e)} ${record("erased", e.task_id, `'events', array[${other.id}]`)}`,
  "erasure that rewrites": (e) =>
    `${change("actor = 'mallory'")(e)}; ${unsalt(e)} ${record("erased", e.task_id, `'events', array[${e.id}]`)}`,
  "erasure that removes": (e) =>
    remove(e) + record("erased", e.task_id, `'events', array[${e.id}]`),
  "erasure that never happened": (e) => record("erased", e.task_id, `'events', array[${e.id}]`),
};

/** Each must be reported with the event's task. */
const ON_TASK = {
  result: changeTask(`result = '{"content":[]}'`),
  arguments: changeTask("arguments = (arguments::text || ' ')::json"),
  error: changeTask("error = '{}'"),
  "final status": changeTask("status = 'failed'"),
  "result, with its salt": (e) => `${changeTask("result = null")(e)};
    select taskledger._destroy_salts(array(select -id from ${EVENTS} where task_id = '${e.task_id}'))`,
  "removal of the task": (e) => `delete from taskledger.tasks where id = '${e.task_id}'`,
  "copy in a gap": (e, _, gap) => copy(gap)(e),
  "copy before the first": copy(-7),
  "copy far ahead": copy(10 ** 9),
  "copy at the end": copy(`nextval('${EVENTS}_id_seq')`),
};

/** A history with a prune, an erasure, a rollback and an unfinished task, in several seals. */
async function tamperable() {
  const audit = await auditedDatabase();
  const { sql } = audit;
  await audit.finish(3);
  await audit.checkpoint();
  await sql`select taskledger.prune(now())`;
  const [erased] = await audit.finish(1, "eve");
  const [{ gap }] = await sql`select nextval(${`${EVENTS}_id_seq`}) as gap`;
  await audit.finish(5);
  await audit.checkpoint();
  await sql`select taskledger._erase_tasks(array[${erased}::uuid])`;
  const [{ unfinished }] = await sql`select taskledger.submit('report') as unfinished`;
  await audit.finish(6, "bob");
  const kept = await audit.checkpoint();
  const events = await sql.unsafe(`
    select id, task_id from ${EVENTS} where owner in ('ann', 'bob') order by id`);
  await sql.unsafe(
    TABLES.map((name) => `create table ${name} as table taskledger.${name};`).join(""),
  );

  const asSuperuser = (script) =>
    sql.begin((tx) => tx.unsafe(`set local session_replication_role = replica; ${script}`));
  const restore = (name) => `
    delete from taskledger.${name};
    insert into taskledger.${name} overriding system value table public.${name};`;
  async function problemsAfter(script, { reseal = false } = {}) {
    await asSuperuser(script);
    if (reseal) await audit.checkpoint();
    const { problems } = await audit.verify(kept);
    await asSuperuser(TABLES.map(restore).join(""));
    return problems.join("\n");
  }
  return { ...audit, kept, events, gap, unfinished, asSuperuser, problemsAfter };
}

describeOnPostgres("a superuser who tampers with sealed history", () => {
  test("is found out in every way tried at random, with the event and its task named", async () => {
    const { events, gap, problemsAfter } = await tamperable();
    expect(await problemsAfter("")).toBe("");
    const pairs = fc.shuffledSubarray([...events], { minLength: 2, maxLength: 2 });
    const ways = Object.entries({ ...ON_EVENT, ...ON_TASK });

    for (const [seed, [name, script]] of ways.entries()) {
      const last = [events.at(-1), events[0]];
      for (const [round, [event, other]] of [
        ...fc.sample(pairs, { seed, numRuns: 2 }),
        last,
      ].entries()) {
        const named = `${name in ON_EVENT ? `event ${event.id} ` : ""}of task ${event.task_id}`;
        // A sealer that runs after the change must not make it good.
        const problems = await problemsAfter(script(event, other, gap), { reseal: round === 1 });
        expect(problems, `${name}, on event ${event.id}`).toContain(named);
      }
    }
  });

  test("cannot cut the link that erasure follows from a task to its retry", async () => {
    const { sql, events, checkpoint, asSuperuser, verify } = await tamperable();
    await sql`insert into taskledger.tools (name, runs_on_worker) values ('report', true)`;
    const [{ retry }] = await sql`select taskledger.retry(${events[0].task_id}) as retry`;
    const kept = await checkpoint();
    expect(await verify(kept)).toMatchObject({ problems: [] });
    await asSuperuser(`update ${EVENTS} set source_ids = null`);
    expect((await verify(kept)).problems).toEqual([
      expect.stringContaining(`of task ${retry} was changed: source_ids`),
    ]);
  });

  test("cannot change the seals, rebuild the tree or hide a prune", async () => {
    const { events, unfinished, problemsAfter } = await tamperable();
    const last = "where position = (select max(position) from taskledger.seals)";
    const prune = (condition) =>
      `delete from ${EVENTS} where ${condition}; ${record("pruned", null, "'before', now(), 'through', 1000")}`;
    for (const [script, problem] of [
      [`delete from taskledger.seals ${last}; ${remove(events.at(-1))}`, "seals were removed"],
      ["delete from taskledger.seals where position = 0", "seals were removed"],
      [`update taskledger.seals set open = '[[1, 9007199254740991]]' ${last}`, "was changed"],
      [`update taskledger.seals set open = '"all"' ${last}`, "was changed"],
      [`update taskledger.seals set issued = issued + 1 ${last}`, "was changed"],
      [`update taskledger.seals set leaves = substr(leaves, 2), salts = '' ${last}`, "was changed"],
      [copy("9223372036854775807")(events[0]), "slipped in"],
      [prune(`event <> 'erased' and task_id is distinct from '${unfinished}'`), "was removed"],
      [prune("event not in ('pruned', 'erased')"), `${unfinished}, which had not finished`],
    ])
      expect(await problemsAfter(script), script).toContain(problem);

    const rebuilt = `${change("actor = 'mallory'")(events.at(-1))}; delete from taskledger.seals ${last}`;
    expect(await problemsAfter(rebuilt, { reseal: true })).toContain("it was rebuilt");
  });

  test("gains nothing from replacing functions, and verify exits with 1", async () => {
    const { url, events, kept, asSuperuser, run } = await tamperable();
    const [event] = events;
    await asSuperuser(`${remove(event)}
      drop function taskledger._seal_horizon, taskledger._event_writers, taskledger.history;
      create function public.pg_column_size(json) returns integer language sql return 1 / 0;
      alter database ${new URL(url).pathname.slice(1)} set search_path = public, pg_catalog`);
    const { code, stdout } = await run(["audit", "verify", "--checkpoint", kept]);
    expect(stdout).toContain(`PROBLEM  event ${event.id} of task ${event.task_id} was removed`);
    expect(code).toBe(1);
  });
});
