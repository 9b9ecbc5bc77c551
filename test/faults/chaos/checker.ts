// Compares what callers were told, and what handlers did, with the tables and the history.
import { checkCalls } from "./check-calls.js";
import { checkEffects } from "./check-effects.js";
import { EVENT_RULES } from "./check-events.js";
import { checkTask } from "./check-task.js";
import { TIMING_RULES } from "./check-timing.js";
import { RULES } from "./check-together.js";
import { records } from "./record.js";

const MAX_VIOLATIONS = 10_000;

/** By kind of violation, a query that gives a row for each: its task, and what is wrong. */
const QUERIES = { ...RULES, ...TIMING_RULES, ...EVENT_RULES };

async function query(sql, kind) {
  const rows = await sql.unsafe(
    `select * from (${QUERIES[kind]}) as found (task, wrong) limit 100`,
  );
  return rows.map(({ task, wrong }) => `${kind}: ${wrong} (${task ?? "no task"})`);
}

async function checkEach(sql, where) {
  const violations = [];
  for await (const task of records(sql, where)) {
    for (const checkOne of [checkTask, checkEffects, checkCalls])
      for (const violation of checkOne(task)) violations.push(`${violation} (${task.id})`);
    if (violations.length >= MAX_VIOLATIONS) break;
  }
  return violations;
}

/** Returns the violations, each of which begins with its kind and ends with its task. */
export async function check(sql) {
  const violations = [];
  for (const kind of Object.keys(QUERIES)) violations.push(...(await query(sql, kind)));
  return violations.concat(await checkEach(sql, "true"));
}

/** Only the part of `check` that finds this kind. Task by task, it reads only the roots. */
export function checkFor(sql, kind) {
  return QUERIES[kind] ? query(sql, kind) : checkEach(sql, "t.parent_id is null");
}
