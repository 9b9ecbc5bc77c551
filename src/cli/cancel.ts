import type { Command } from "commander";
import { changeMatching } from "./bulk.js";
import { type BulkFlags, idOrFilters, withIdOrFilters } from "./filter.js";
import { Remote, remoteCommand } from "./remote.js";

export const cancelCommand: Command = withIdOrFilters(remoteCommand("cancel")).action(
  async (given: string | undefined, flags: BulkFlags) => {
    const remote = new Remote(flags);
    const id = idOrFilters(given, flags);
    if (id === undefined) return changeMatching(remote, "cancel", flags);
    const task = await remote.task(id, "cancel");
    remote.print(task, `Task ${task.id} is cancelled.`);
  },
);
