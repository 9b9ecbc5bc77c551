// Why a task has diverged, in words for its status message.
import { hideSecrets, messageOf } from "../errors.js";
import type { Entry, EntryKey } from "./entry.js";

/** How a handler has ended. An error result counts as thrown. */
export type Ending =
  | { how: "returned"; thrown?: undefined }
  | { how: "threw" | "returned an error result"; thrown: unknown };

const QUOTED = 200;

/** `instead` is the new call that the run made, or how it ended. With neither, it waits. */
export function offCourse(
  tool: string,
  expected: Entry,
  instead: EntryKey | Ending | undefined,
): string {
  const opening = `${tool} is not safe to replay: it called "${expected.name}" before, and`;
  if (instead && "name" in instead && instead.name === expected.name) {
    const how =
      instead.kind === expected.kind ? "with another tool or other arguments" : "in another way";
    return `${opening} now calls it ${how}. Make the call as before, or proceed to make it anew.`;
  }
  const advice =
    expected.kind === "late"
      ? "That call followed a timer or a request outside a step. Put those in ctx.sleep or ctx.step."
      : "If its code has changed, guard the change with ctx.patched, or proceed in the new code. If not, put whatever can differ between runs in a ctx.step.";
  return `${opening} its replay ${whatItDid(instead)}. ${advice}`;
}

function whatItDid(instead: EntryKey | Ending | undefined): string {
  if (!instead) return "did not";
  if ("name" in instead) return `called "${instead.name}" instead`;
  const quoted =
    instead.how === "threw" ? ` "${hideSecrets(messageOf(instead.thrown)).slice(0, QUOTED)}"` : "";
  return `${instead.how}${quoted} instead`;
}

/** `what` is what the handler did after its task had parked on the waits named. */
export function strayed(tool: string, what: string, waits: EntryKey[]): string {
  return `${tool} is not safe to replay: it ${what} while it was parked for "${waits[0]?.name}". It had awaited a timer, a request or something else outside a step while that wait was open. Use ctx.sleep for a timer, and ctx.step for the rest. If the task does not go on in the mended code, proceed.`;
}
