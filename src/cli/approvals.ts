import type { Command } from "commander";
import type { Approval } from "../questions/store.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { table } from "./terminal.js";

export interface Inbox {
  approvals: Sent<Approval>[];
  more: boolean;
}

export const approvalsCommand: Command = remoteCommand("approvals").action(
  async (flags: RemoteFlags) => {
    const remote = new Remote(flags);
    const inbox = await remote.api<Inbox>("/approvals?limit=500");
    const rows = inbox.approvals.map(({ taskId, tool, owner, approvers, name, message }) => [
      taskId,
      tool,
      owner,
      approvers,
      `${name}: ${message}`,
    ]);
    remote.print(
      inbox,
      rows.length === 0
        ? "Nothing waits for your approval."
        : table([["TASK", "TOOL", "ASKED BY", "SCOPE", "QUESTION"], ...rows]),
    );
    if (inbox.more) console.error("These are the oldest. More will show as they are answered.");
    if (rows.length > 0 && !flags.json) console.error("To answer: taskledger answer TASK");
  },
);
