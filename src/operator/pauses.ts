import { desc, sql } from "drizzle-orm";
import { asActor } from "../db/actor.js";
import { build, type Database } from "../db/database.js";
import { pauses } from "../db/schema/views.js";
import { parseInput } from "../errors.js";
import { identifier } from "../text.js";

export type Pause = typeof pauses.$inferSelect;

export interface PauseChange extends Pick<Pause, "kind" | "name"> {
  /** False if it was already in that state. */
  changed: boolean;
}

/** `tool` also finds a schedule, when no tool has the name. */
export type PauseTarget = { tool: string } | { schedule: string };

export function readPauses(db: Database): Promise<Pause[]> {
  return db.run(build.select().from(pauses).orderBy(desc(pauses.kind), pauses.name));
}

export async function setPaused(
  db: Database,
  actor: string,
  target: PauseTarget,
  paused: boolean,
): Promise<PauseChange> {
  const isTool = "tool" in target;
  const name = parseInput(identifier, isTool ? target.tool : target.schedule, "name");
  const [tool, schedule] = isTool ? [name, null] : [null, name];
  const change = sql`to_json(taskledger._set_paused(${tool}, ${schedule}, ${paused}::boolean))`;
  const { kind, changed } = await db.value(asActor<PauseChange>(actor, change));
  return { kind, name, changed };
}
