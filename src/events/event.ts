import type { TaskStatus } from "../db/schema/statuses.js";
import type { EVENT_NAMES } from "../db/schema/subscriptions.js";

export type EventName = (typeof EVENT_NAMES)[number];

/** A row of the history that subscribers and hooks hear of. */
export interface LedgerEvent {
  id: number;
  name: EventName;
  /** In milliseconds since 1970. */
  at: number;
  taskId: string;
  /** For a child, the task that its client waits for. */
  rootId: string | null;
  tool: string;
  /** Null once the event is erased. */
  owner: string | null;
  status: TaskStatus;
  approvers: string | null;
}

/** The data that a subscriber or a hook gets with an event. */
export interface EventData {
  taskId: string;
  tool: string;
  owner: string;
  status: TaskStatus;
}

/** Who listens, and for what. */
export interface Interest {
  event: EventName;
  owner: string;
  /** Null stands for every scope. */
  scopes: string[] | null;
  arguments: { taskId?: string; tool?: string };
}

/** True also for an erased event that may have been for this listener. */
export function concerns(interest: Interest, event: LedgerEvent): boolean {
  const { taskId, tool } = interest.arguments;
  const isQuestion = event.name !== "task.finished";
  if (tool !== undefined && tool !== event.tool) return false;
  if (taskId !== undefined && taskId !== event.taskId && !(isQuestion && taskId === event.rootId))
    return false;
  // An erased question no longer says whether it was for approvers.
  if (event.owner === null) return isQuestion === (interest.event !== "task.finished");
  if (event.name !== interest.event) return false;
  if (event.owner === interest.owner) return true;
  return event.approvers !== null && (interest.scopes?.includes(event.approvers) ?? true);
}

export function dataOf({ taskId, tool, owner, status }: LedgerEvent): EventData {
  return { taskId, tool, owner: owner as string, status };
}

/** An event in MCP's format. Its id includes the time, since ids are reused after a restore. */
export function toOccurrence(event: LedgerEvent): {
  eventId: string;
  name: EventName;
  timestamp: string;
  data: EventData;
} {
  return {
    eventId: `${event.id}-${event.at.toString(36)}`,
    name: event.name,
    timestamp: new Date(event.at).toISOString(),
    data: dataOf(event),
  };
}
