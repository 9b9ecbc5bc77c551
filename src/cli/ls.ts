import type { Command } from "commander";
import { statusInWords } from "../operator/count.js";
import { ageOf } from "../operator/elapsed.js";
import type { TaskList } from "../operator/overview.js";
import type { SearchMatch } from "../operator/search.js";
import { fitText } from "../text.js";
import { withFilters } from "./filter.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { table } from "./terminal.js";

export const lsCommand: Command = withFilters(remoteCommand("ls"))
  .option("--limit <n>", "at most 500 (default: 50)")
  .option("--cursor <cursor>", "go on from an earlier page")
  .action(async ({ url, json, ...filter }: RemoteFlags) => {
    const remote = new Remote({ url, json });
    const page = await remote.api<Sent<TaskList>>(`/tasks?${new URLSearchParams(filter)}`);
    const rows = page.tasks.map((task) => [
      task.id,
      task.tool,
      task.owner,
      statusInWords(task),
      task.phase,
      ageOf(task.createdAt),
      ...(task.matched ? [whyMatched(task.matched)] : []),
      fitText(task.note ?? task.statusMessage ?? task.lastError ?? "", 80),
    ]);
    const matched = page.tasks[0]?.matched ? ["MATCHED"] : [];
    const header = ["ID", "TOOL", "OWNER", "STATUS", "PHASE", "AGE", ...matched, "MESSAGE"];
    const none = page.searchedTo ? "No tasks match so far." : "No tasks match.";
    remote.print(page, rows.length > 0 ? table([header, ...rows]) : none);
    const more = page.searchedTo
      ? `Searched back to ${page.searchedTo}. To go on`
      : "There are more";
    if (page.nextCursor && !json) console.error(`${more}: --cursor ${page.nextCursor}`);
  });

function whyMatched(match: SearchMatch): string {
  return match.in === "id" ? "id" : `${match.in}: ${match.excerpt}`;
}
