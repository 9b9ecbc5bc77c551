// Where a task went wrong, and what running it again would do.
import { and, eq, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskSteps, tasks } from "../db/schema/index.js";
import type { TaskStep } from "./lists.js";
import { hasSucceeded } from "./past.js";

/** A call of the handler's. A step's kind is `step`, also when it has failed. */
export type NamedCall = Pick<TaskStep, "kind" | "name">;

const { kind, name, state, blamed, nextCalls, seq, inside } = taskSteps;
const callKind = sql<TaskStep["kind"]>`replace(${kind}, 'failure', 'step')`.as("kind");

/** The calls whose failure ended the task, or that it is backing off from. */
export function readFailedIn(db: Database, id: string): Promise<NamedCall[]> {
  // A deadline or an operator ends a task without an `error`, whatever had failed before.
  const isCause = sql`
    ${taskSteps.thrownIn} = ${tasks.runs}
      and (${tasks.error} is not null or taskledger._is_in_phase(tasks, 'backing off'))
    or ${tasks.waitingFor} = 'backoff' and ${kind} = 'failure' and ${state} = 'waiting'`;
  return db.run(
    build
      .select({ kind: callKind, name })
      .from(taskSteps)
      .innerJoin(tasks, eq(tasks.id, taskSteps.taskId))
      .where(and(eq(taskSteps.taskId, id), sql`(${isCause})`))
      .orderBy(seq, name),
  );
}

export interface Standing {
  stepsDone: number;
  /**
   * The calls that have failed. A resume keeps the failure if `kept`, and otherwise runs the call
   * again.
   */
  failures: (NamedCall & { kept: boolean })[];
  /** Why each way to run it again would be refused. */
  refusals: Record<"retry" | "resume" | "resumeFrom", string | null>;
}

/** For a finished task. */
export async function readStanding(db: Database, id: string): Promise<Standing> {
  const refusal = (resume: boolean, from: boolean) =>
    sql`taskledger._retry_refusal(${id}::uuid, ${resume}, ${from})`;
  const isKept = sql<boolean>`taskledger._is_kept(${state}, ${blamed}, ${nextCalls})`;
  const [stepsDone, failures, refusals] = await Promise.all([
    db.value(
      sql<number>`(select count(*) from ${taskSteps} where ${and(eq(taskSteps.taskId, id), eq(kind, "step"))})`,
    ),
    db.run(
      build
        .select({ kind: callKind, name, kept: isKept.as("kept") })
        .from(taskSteps)
        .where(
          sql`${taskSteps.taskId} = ${id} and ${inside} is null and case ${kind}
            when 'failure' then not ${hasSucceeded("task_steps")}
            when 'children' then ${blamed} or ${nextCalls} is not null
            else false end`,
        )
        .orderBy(seq, name),
    ),
    db.value(
      sql<Standing["refusals"]>`json_build_object('retry', ${refusal(false, false)},
        'resume', ${refusal(true, false)}, 'resumeFrom', ${refusal(true, true)})`,
    ),
  ]);
  return { stepsDone, failures, refusals };
}
