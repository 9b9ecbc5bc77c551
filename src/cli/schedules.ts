import { Command } from "commander";
import { countOf, statusInWords } from "../operator/count.js";
import { localTime } from "../schedules/local-time.js";
import type { SchedulePage } from "../schedules/store.js";
import { Remote, type RemoteFlags, type RemoteTask, remoteCommand, type Sent } from "./remote.js";
import { oneLine, table } from "./terminal.js";

const HEADER = [
  "NAME",
  "TOOL",
  "OWNER",
  "CRON",
  "ZONE",
  "STATE",
  "LAST",
  "STATUS",
  "NEXT",
  "LOCAL",
  "NOTE",
];

const toSecond = (time: string | null): string => time?.replace(/\.\d+/, "") ?? "";
const pathOf = (name: string): string => `/schedules/${encodeURIComponent(name.trim())}`;

const list = remoteCommand("list")
  .description("list schedules, with their last and next run")
  .option("--search <text>", "text in the name, the tool or the owner")
  .option("--state <state>", "active, paused, retired or broken")
  .option("--tool <name>", "only this tool's schedules")
  .option("--owner <owner>", "only this owner's schedules")
  .option("--limit <n>", "at most 500 (default: 50)")
  .option("--cursor <cursor>", "go on from an earlier page")
  .action(async ({ url, json, ...filter }: RemoteFlags) => {
    const remote = new Remote({ url, json });
    const page = await remote.api<Sent<SchedulePage>>(`/schedules?${new URLSearchParams(filter)}`);
    const rows = page.schedules.map((schedule) => [
      schedule.name,
      schedule.tool,
      schedule.owner,
      schedule.cron,
      schedule.timeZone,
      schedule.state,
      toSecond(schedule.lastAt),
      schedule.lastStatus
        ? statusInWords({ status: schedule.lastStatus, isError: schedule.lastIsError })
        : "",
      toSecond(schedule.nextAt),
      (schedule.nextAt && localTime(new Date(schedule.nextAt), schedule.timeZone)) ?? "",
      schedule.note ?? "",
    ]);
    remote.print(page, rows.length > 0 ? table([HEADER, ...rows]) : "No schedules match.");
    if (page.nextCursor && !json)
      console.error(
        `${countOf(page.total, "schedule")} in all. There are more: --cursor ${page.nextCursor}`,
      );
  });

const run = remoteCommand("run")
  .description("start a schedule's task now, and print its id")
  .argument("<name>")
  .action(async (name: string, flags: RemoteFlags) => {
    const remote = new Remote(flags);
    const task = await remote.api<RemoteTask>(`${pathOf(name)}/run`, {});
    remote.print(task, task.id);
  });

const remove = remoteCommand("remove")
  .description("remove a schedule that was made at run time, or is retired")
  .argument("<name>")
  .action(async (name: string, flags: RemoteFlags) => {
    const remote = new Remote(flags);
    const removed = await remote.api(`${pathOf(name)}/unschedule`, {});
    remote.print(removed, oneLine(`The schedule ${name} is removed.`));
  });

export const schedulesCommand: Command = new Command("schedules")
  .addCommand(list, { isDefault: true })
  .addCommand(run)
  .addCommand(remove);
