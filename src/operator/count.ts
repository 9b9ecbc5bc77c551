import { TASK_STATUSES, type TaskStatus } from "../db/schema/statuses.js";

/** "1 task", "3,200 tasks". */
export function countOf(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A task's status for people, to whom "completed" would say that all went well. */
export function statusInWords({
  status,
  isError,
}: {
  status: TaskStatus;
  isError: boolean;
}): string {
  return isError && status === "completed" ? "error result" : status;
}

/** The statuses that have any tasks, in their usual order, each with its count as text. */
export function byStatus(counts: Partial<Record<TaskStatus, number>>): [TaskStatus, string][] {
  return TASK_STATUSES.filter((status) => counts[status]).map((status) => [
    status,
    `${counts[status]?.toLocaleString("en")} ${status}`,
  ]);
}
