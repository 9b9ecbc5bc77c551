// What an erasure leaves behind, as a verifier sees it.
import { z } from "zod";
import type { StoredEvent } from "./events.js";

const erasure = z.object({ events: z.array(z.int()).min(1) });

export function isBlank({ owner, actor, message, detail }: StoredEvent): boolean {
  return actor === "erased" && owner === null && message === null && detail === null;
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

/** Tells whether an event is blank, and one of `records` on the same task accounts for that. */
export function erasedIn(records: StoredEvent[]): (event: StoredEvent) => boolean {
  const listed = new Set(
    records.flatMap((record) => erasedBy(record).map((id) => `${record.taskId} ${id}`)),
  );
  return (event) => isBlank(event) && listed.has(`${event.taskId} ${event.id}`);
}
