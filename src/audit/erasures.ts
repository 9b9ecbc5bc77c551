// What an erasure leaves behind, as a verifier sees it.
import { z } from "zod";
import type { Payload, StoredEvent } from "./events.js";

const erasure = z.object({ events: z.array(z.int()).min(1) });

export function isBlank({ owner, actor, message, detail }: StoredEvent): boolean {
  return actor === "erased" && owner === null && message === null && detail === null;
}

/** Whether this is a task that had failed with the error of a child that was since erased. */
export function hasErasedError({ status, result, error }: Payload): boolean {
  return (
    status === "failed" && result === null && error === '{"code":-32603,"message":"It was erased"}'
  );
}

/** An event's detail, if it has this shape. */
export function detailOf<Value>(event: StoredEvent, shape: z.ZodType<Value>): Value | undefined {
  try {
    return shape.parse(JSON.parse(event.detail ?? ""));
  } catch {
    return undefined;
  }
}

/** The ids of the events that an `erased` event says it blanked. */
export function erasedBy(event: StoredEvent): number[] {
  if (event.event !== "erased") return [];
  return detailOf(event, erasure)?.events.filter((id) => id < event.id) ?? [];
}

/**
 * Returns a test of whether an event is blank and listed by an erasure in `records` for its task.
 */
export function erasedIn(records: StoredEvent[]): (event: StoredEvent) => boolean {
  const listed = new Set(
    records.flatMap((record) => erasedBy(record).map((id) => `${record.taskId} ${id}`)),
  );
  return (event) => isBlank(event) && listed.has(`${event.taskId} ${event.id}`);
}
