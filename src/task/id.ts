import { randomUUID } from "node:crypto";

/** A UUIDv7 with no counter: all 74 free bits are random, so one id does not reveal the next. */
export function generateTaskId(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Anything else names no task, and must not reach a uuid parameter. */
export function isTaskId(id: string): boolean {
  return /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/.test(id);
}
