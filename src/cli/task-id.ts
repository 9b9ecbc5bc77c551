// What a person may give in place of a task's id.
import { LedgerError } from "../errors.js";
import type { TaskList } from "../operator/overview.js";
import { taskIdIn } from "../task/id.js";
import type { Remote } from "./remote.js";

const PART_OF_ID = /^[\da-f-]{4,35}$/i;

/** Takes an id or a link. Refuses a partial id, which could change the wrong task. */
export function wholeId(given: string): string {
  const text = given.trim();
  if (!PART_OF_ID.test(text)) return taskIdIn(text) ?? text;
  throw new LedgerError(
    "invalid",
    `${text} is only part of an id. For the whole one, see taskledger ls --search ${text}`,
  );
}

/** For reading: the start or the end of an id will also do, if just one task has it. */
export async function findId(remote: Remote, given: string): Promise<string> {
  const search = given.trim();
  if (!PART_OF_ID.test(search)) return wholeId(search);
  const found = await remote.api<TaskList>(`/tasks?${new URLSearchParams({ search })}`);
  const part = search.toLowerCase();
  const [only, other] = found.tasks.filter(({ id }) => id.startsWith(part) || id.endsWith(part));
  return only && !other && !found.nextCursor ? only.id : wholeId(search);
}
