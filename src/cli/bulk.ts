// cancel, retry and proceed, given filters in place of an id.
import type { Selection } from "../operator/bulk.js";
import {
  headline,
  type Outcome,
  type Reason,
  reasonsIn,
  sideEffects,
  statusesIn,
  type Tally,
  VERBS,
} from "../operator/bulk-words.js";
import { countOf } from "../operator/count.js";
import { type BulkFlags, filterIn } from "./filter.js";
import { outlastOutage, type Remote } from "./remote.js";

export async function changeMatching(
  remote: Remote,
  route: "cancel" | "retry" | "proceed",
  flags: BulkFlags,
): Promise<void> {
  const { resume, yes, dryRun } = flags;
  const action = resume ? "resume" : route;
  const send = <Answer>(options: object): Promise<Answer> =>
    remote.api(`/tasks/${route}`, { filter: filterIn(flags), resume, ...options });

  const counted = await send<Selection>({ dryRun: true });
  const what = `${VERBS[action].verb} ${countOf(counted.count, "task")}`;
  const leftOut = listed("Left out:", counted.leftOut);
  const details = [
    ...statusesIn(counted).map(([, text]) => `  ${text}`),
    ...sideEffects(counted),
    ...leftOut,
  ];
  const plan = [`This would ${what.toLowerCase()}.`, ...details].join("\n");
  if (dryRun || (counted.count === 0 && !yes)) return remote.print(counted, plan);
  if (details.length > 0) console.error(yes ? [`${what}:`, ...details].join("\n") : plan);
  if (!yes) {
    // Imported lazily, since `ls` does not need the answer validator that it loads.
    const { confirm } = await import("./prompt.js");
    await confirm(`${what}?`, "Nothing was changed.");
  }

  const outcome = await outlastOutage(() => send<Outcome>({ selection: counted.selection }));
  const lines = [headline(action, outcome), ...listed("Not changed:", outcome.skipped)];
  if (outcome.refused.length > 0) lines.push(`Refused: ${outcome.refused.join(" ")}`);
  remote.print(outcome, lines.join("\n"));
}

function listed(title: string, tally: Tally<Reason>): string[] {
  const lines = reasonsIn(tally).map(([count, why]) => `  ${count} ${why}`);
  return lines.length > 0 ? [title, ...lines] : [];
}
