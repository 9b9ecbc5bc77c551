// The filters of ls, which cancel, retry and proceed take too.
import type { Command } from "commander";
import { FATES } from "../db/schema/fates.js";
import { TASK_STATUSES } from "../db/schema/statuses.js";
import { LedgerError } from "../errors.js";
import type { RemoteFlags } from "./remote.js";
import { wholeId } from "./task-id.js";

export function withFilters(command: Command): Command {
  return command
    .option("--search <text>", "a task's id or URL, part of an id, or text in the arguments")
    .option("--status <status>", TASK_STATUSES.join(", "))
    .option("--phase <phase>", 'such as queued, running or "backing off"')
    .option("--tool <name>", "only this tool's tasks")
    .option("--owner <owner>", "only this owner's tasks")
    .option("--parent <id>", "only this task's children")
    .option("--root <id>", "every task below this one, at any depth")
    .option("--worker <id>", "only those that this worker holds or has held")
    .option("--held-by <id>", "only those that this worker holds now")
    .option("--left-behind <fate>", `a dead worker's last tasks: all, ${FATES.join(", ")}`)
    .option("--schedule <name>", "only those that this schedule started")
    .option("--message <text>", "text in the status message or the latest error")
    .option("--is-error", "only those that returned an error result")
    .option("--cause <message>", "a message like this one, whatever ids and numbers it holds")
    .option("--unresolved", "only failures and error results that nobody has run again")
    .option("--refused <true|false>", "whether a rule or an approver refused the call")
    .option("--stuck-undo", "only undos that have failed or are held up")
    .option("--older-than <duration>", "created longer ago than this, such as 10m")
    .option("--newer-than <duration>", "created within this, such as 2h")
    .option("--finished-since <time>", "finished at or after this, such as 2026-12-30T09:15Z")
    .option("--finished-until <time>", "finished at or before this");
}

export interface BulkFlags extends RemoteFlags {
  yes?: boolean;
  dryRun?: boolean;
  resume?: boolean;
  from?: string;
}

/** For a command that changes one task, or all that its filters match. */
export function withIdOrFilters(command: Command): Command {
  return withFilters(command.argument("[id]", "one task; or else give filters"))
    .option("--dry-run", "only count the tasks that the filters match")
    .option("-y, --yes", "do not ask first");
}

/** The id, or undefined when filters are given in its place. */
export function idOrFilters(id: string | undefined, flags: BulkFlags): string | undefined {
  const filtered = Object.keys(filterIn(flags)).length > 0;
  if (id === undefined && !filtered)
    throw new LedgerError("invalid", "Give a task's id, or a filter such as --tool or --status.");
  if (id !== undefined && (filtered || flags.dryRun))
    throw new LedgerError("invalid", "Filters and --dry-run do not go with an id. Leave one out.");
  return id === undefined ? id : wholeId(id);
}

export function filterIn({ url, json, yes, dryRun, resume, from, ...filter }: BulkFlags): object {
  return filter;
}
