import type { Database } from "../db/database.js";
import { parseInput } from "../errors.js";
import { asActor } from "../schedules/store.js";
import { identifier } from "../text.js";

export interface Pause {
  kind: "tool" | "schedule";
  name: string;
  /** Null once the event is pruned or erased. */
  pausedBy: string | null;
  pausedAt: Date | null;
}

export interface PauseChange extends Pick<Pause, "kind" | "name"> {
  /** False when it was so already. */
  changed: boolean;
}

/** `tool` also finds a schedule, when no tool has the name. */
export type PauseTarget = { tool: string } | { schedule: string };

export function readPauses(db: Database): Promise<Pause[]> {
  return db.query("select * from taskledger.pauses order by kind desc, name");
}

export async function setPaused(
  db: Database,
  actor: string,
  target: PauseTarget,
  paused: boolean,
): Promise<PauseChange> {
  const isTool = "tool" in target;
  const name = parseInput(identifier, isTool ? target.tool : target.schedule, "name");
  const { kind, changed } = await asActor<PauseChange>(
    db,
    actor,
    "to_json(taskledger._set_paused($2, $3, $4::boolean))",
    [isTool ? name : null, isTool ? null : name, paused],
  );
  return { kind, name, changed };
}
