import type { Command } from "commander";
import { changeMatching } from "./bulk.js";
import { type BulkFlags, idOrFilters, withIdOrFilters } from "./filter.js";
import { Remote, remoteCommand } from "./remote.js";

export const proceedCommand: Command = withIdOrFilters(remoteCommand("proceed")).action(
  async (given: string | undefined, flags: BulkFlags) => {
    const remote = new Remote(flags);
    const id = idOrFilters(given, flags);
    if (id === undefined) return changeMatching(remote, "proceed", flags);
    const task = await remote.task(id, "proceed");
    const effect = task.finishedAt ? "is given up" : "goes on in the present code";
    remote.print(task, `Task ${task.id} ${effect}.`);
  },
);
