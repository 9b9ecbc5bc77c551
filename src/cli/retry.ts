import type { Command } from "commander";
import { LedgerError } from "../errors.js";
import { changeMatching } from "./bulk.js";
import { type BulkFlags, idOrFilters, withIdOrFilters } from "./filter.js";
import { Remote, remoteCommand } from "./remote.js";

export const retryCommand: Command = withIdOrFilters(
  remoteCommand("retry")
    .option("--resume", "keep the stored steps, answers and finished children")
    .option("--from <step>", "resume, but run this step or wait and all after it again"),
).action(async (given: string | undefined, flags: BulkFlags) => {
  const remote = new Remote(flags);
  const id = idOrFilters(given, flags);
  if (id === undefined && flags.from !== undefined)
    throw new LedgerError("invalid", "--from resumes one task. Give its id in place of filters.");
  if (id === undefined) return changeMatching(remote, "retry", flags);
  const task = await remote.task(id, "retry", { resume: flags.resume, from: flags.from });
  remote.print(task, task.id);
});
