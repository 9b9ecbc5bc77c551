import type { Command } from "commander";
import type { HookSummary } from "../events/overview.js";
import { ageOf } from "../operator/elapsed.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { table } from "./terminal.js";

const HEADER = ["NAME", "ON", "TOOL", "LAST TASK", "AGE", "NOTE"];

export const hooksCommand: Command = remoteCommand("hooks").action(async (flags: RemoteFlags) => {
  const remote = new Remote(flags);
  const listed = await remote.api<{ hooks: Sent<HookSummary>[] }>("/hooks");
  const rows = listed.hooks.map(({ name, event, tool, lastTaskId, lastAt, note }) => [
    name,
    event,
    tool,
    lastTaskId ?? "",
    lastAt ? ageOf(lastAt) : "",
    note ?? "",
  ]);
  remote.print(listed, rows.length > 0 ? table([HEADER, ...rows]) : "There are no hooks.");
});
