import type { Command } from "commander";
import type { SubscriptionPage } from "../events/list-subscriptions.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { table } from "./terminal.js";

const HEADER = ["ID", "OWNER", "ON", "RECEIVER", "WAITING", "NOTE"];

export const subscriptionsCommand: Command = remoteCommand("subscriptions")
  .option("--owner <owner>", "only this owner's subscriptions")
  .option("--limit <n>", "at most 500 (default: 50)")
  .option("--cursor <cursor>", "go on from an earlier page")
  .action(async ({ url, json, ...filter }: RemoteFlags) => {
    const remote = new Remote({ url, json });
    const query = new URLSearchParams(filter);
    const page = await remote.api<Sent<SubscriptionPage>>(`/subscriptions?${query}`);
    const rows = page.subscriptions.map(({ id, owner, event, origin, waiting, note }) => [
      id,
      owner,
      event,
      origin,
      String(waiting),
      note ?? "",
    ]);
    remote.print(page, rows.length > 0 ? table([HEADER, ...rows]) : "No subscriptions match.");
    if (page.nextCursor && !json) console.error(`There are more: --cursor ${page.nextCursor}`);
  });
