import type { Command } from "commander";
import { daemonCommand, openDaemon, runUntilSignal } from "./daemon.js";

export const workerCommand: Command = daemonCommand("worker")
  .description("run the tasks of a folder of tools, without serving MCP")
  .action(async (folder: string, flags: Record<string, unknown>) => {
    const daemon = await openDaemon(folder, flags);
    const worker = await daemon.runtime.startWorker(daemon.settings);
    runUntilSignal(daemon, `taskledger is working as ${worker.id}`);
  });
