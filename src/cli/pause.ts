import type { Command } from "commander";
import { LedgerError } from "../errors.js";
import { ageOf } from "../operator/elapsed.js";
import type { Pause, PauseChange } from "../operator/pauses.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { oneLine, table } from "./terminal.js";

export interface PauseFlags extends RemoteFlags {
  schedule?: boolean;
}

export const SCHEDULE_FLAG = ["--schedule", "the schedule, when a tool has the same name"] as const;

export const pauseCommand: Command = remoteCommand("pause")
  .argument("[name]", "a tool or a schedule")
  .option(...SCHEDULE_FLAG)
  .option("--list", "show what is paused, and who paused it")
  .action(async (name: string | undefined, flags: PauseFlags & { list?: boolean }) => {
    if (Boolean(name?.trim()) === Boolean(flags.list))
      throw new LedgerError("invalid", "Name a tool or a schedule to pause, or pass --list alone.");
    if (name?.trim()) return changePause("pause", name, flags);

    const remote = new Remote(flags);
    const answer = await remote.api<{ pauses: Sent<Pause>[] }>("/pauses");
    const rows = answer.pauses.map(({ kind, name, pausedBy, pausedAt }) => [
      kind,
      name,
      pausedBy ?? "",
      pausedAt ? ageOf(pausedAt) : "",
    ]);
    const header = ["KIND", "NAME", "BY", "FOR"];
    remote.print(answer, rows.length > 0 ? table([header, ...rows]) : "Nothing is paused.");
  });

export async function changePause(
  action: "pause" | "unpause",
  name: string,
  flags: PauseFlags,
): Promise<void> {
  const remote = new Remote(flags);
  const path = `/${flags.schedule ? "schedules" : "tools"}/${encodeURIComponent(name.trim())}`;
  const change = await remote.api<PauseChange>(`${path}/${action}`, {});
  const unchanged = action === "pause" ? "was paused already" : "was not paused";
  const outcome = change.changed ? `is ${action}d` : unchanged;
  remote.print(change, oneLine(`The ${change.kind} ${change.name} ${outcome}.`));
}
