import type { Command } from "commander";
import { daemonCommand, listen, openDaemon, runUntilSignal } from "./daemon.js";

export const workerCommand: Command = daemonCommand("worker")
  .description("run the tasks of a folder of tools, without serving MCP")
  .option("--port <n>", "serve /healthz, /readyz and /metrics on this port (default: none)")
  .option("--host <host>", "the address of that port (default: 127.0.0.1)")
  .action(async (folder: string, flags: Record<string, unknown>) => {
    const daemon = await openDaemon(folder, flags);
    const { runtime, settings } = daemon;
    // PORT alone opens nothing: a worker often shares its environment with a server.
    const [server, url] = flags.port === undefined ? [] : await listen(daemon, runtime.monitoring);
    const worker = await runtime.startWorker(settings);
    const metrics = url ? `\n  Metrics   ${url}/metrics` : "";
    runUntilSignal(daemon, `taskledger is working as ${worker.id}${metrics}`, server);
  });
