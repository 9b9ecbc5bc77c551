import { randomUUID } from "node:crypto";

const ID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const WHOLE_ID = new RegExp(`^${ID}$`);
const ID_OR_LINK = new RegExp(`^(${ID})$|(?:/tasks/|[?&]task=)(${ID})`);

/** A UUIDv7 with no counter: all 74 free bits are random, so one id does not reveal the next. */
export function generateTaskId(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${randomUUID().slice(15)}`;
}

/** Check this before binding an id, since a malformed one makes a uuid parameter throw. */
export function isTaskId(id: string): boolean {
  return WHOLE_ID.test(id);
}

/** The id in what a person has pasted: the id itself, or a link to the task. */
export function taskIdIn(pasted: string): string | undefined {
  // A chat may have wrapped the link.
  const [, whole, linked] = pasted.toLowerCase().replace(/\s/g, "").match(ID_OR_LINK) ?? [];
  return whole ?? linked;
}
