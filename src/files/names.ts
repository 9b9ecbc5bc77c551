// What a task's files are called, in a handler and in links.
import { identifier } from "../text.js";

/** The file that `ctx.emit` appends to. Every task has it, empty at first. */
export const OUTPUT = "output";

export const FILE_URI = "taskledger://files/";

export const fileName = identifier
  .max(200)
  // A URL cannot end in one of these.
  .refine((name) => name !== "." && name !== "..", 'must not be "." or ".."');

export interface FileKey {
  taskId: string;
  name: string;
}

/** What follows `taskledger://files/` in a link, and `/files/` in a URL. */
export function filePath({ taskId, name }: FileKey): string {
  return `${taskId}/${encodeURIComponent(name)}`;
}

export function parseFileUri(uri: string): FileKey | undefined {
  const [, taskId, name] = /^taskledger:\/\/files\/([^/]+)\/(.+)$/.exec(uri) ?? [];
  try {
    return taskId && name ? { taskId, name: decodeURIComponent(name) } : undefined;
  } catch {
    return undefined;
  }
}
