// Questions that can no longer be answered: who closed them, how and when.
import { and, desc, eq, gt, isNotNull, type SQL } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { closedQuestions as closed } from "../db/schema/views.js";
import type { Answer } from "../task/question.js";
import { verbOf } from "./answer-text.js";
import { type Approver, isFor, isNamed } from "./store.js";

export type Closed = typeof closed.$inferSelect;

/** The most questions that a page shows, open or closed. */
export const MOST_CARDS = 100;

function latest(db: Database, where: SQL | undefined): Promise<Closed[]> {
  return db.run(
    build.select().from(closed).where(where).orderBy(desc(closed.closedAt)).limit(MOST_CARDS),
  );
}

/** `name` is as for `isNamed`. */
export async function findClosed(
  db: Database,
  id: string,
  name: string,
): Promise<Closed | undefined> {
  return (await latest(db, isNamed(closed, id, name)))[0];
}

/** Those of a task, and of the children that it waited for. The latest come first. */
export async function closedOfTask(db: Database, id: string): Promise<Closed[]> {
  const lists = [closed.taskId, closed.rootId].map((column) => latest(db, eq(column, id)));
  return (await Promise.all(lists)).flat();
}

/** The latest come first. */
export function closedApprovals(
  db: Database,
  approver: Approver | undefined,
  since: Date,
): Promise<Closed[]> {
  return latest(
    db,
    and(isNotNull(closed.approvers), gt(closed.closedAt, since), isFor(closed, approver)),
  );
}

/** Such as "Approved by ann at 10:42 UTC". */
export function describeClosed({
  outcome,
  closedAt,
  answer,
  answeredBy,
  approvers,
}: Closed): string {
  const [day, time = ""] = closedAt.toISOString().split("T");
  const isToday = new Date().toISOString().startsWith(`${day}T`);
  const when = `${isToday ? "" : `on ${day} `}at ${time.slice(0, 5)} UTC`;
  if (outcome === "timed_out") return `Timed out ${when}`;
  // These fit one line on a phone.
  if (outcome === "withdrawn") return "Withdrawn: the task went on";
  if (outcome !== "answered")
    return `Withdrawn: the task ${outcome === "cancelled" ? "was cancelled" : outcome}`;
  return `${verbOf(answer as Answer, approvers !== null)} by ${answeredBy} ${when}`;
}
