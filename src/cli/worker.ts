import type { Command } from "commander";
import {
  daemonCommand,
  databaseLine,
  listen,
  loadDaemon,
  runUntilSignal,
  startRuntime,
  toolsLine,
} from "./daemon.js";

export const workerCommand: Command = daemonCommand("worker")
  .option("--port <n>", "serve /healthz, /readyz and /metrics on this port (default: none)")
  .option("--host <host>", "the address of that port (default: 127.0.0.1)")
  .action(async (folder: string | undefined, flags: Record<string, unknown>) => {
    const daemon = await loadDaemon("worker", folder, flags);
    const { settings } = daemon;
    const runtime = await startRuntime(daemon);
    // PORT alone opens nothing: a worker often shares its environment with a server.
    const [server, url] =
      flags.port === undefined ? [] : await listen(daemon, runtime, runtime.app);
    const worker = await runtime.startWorker(settings);
    runUntilSignal(daemon, runtime, server);
    const lines = [
      `taskledger is working as ${worker.id}`,
      ...(url ? [`  Metrics   ${url}/metrics`] : []),
      toolsLine(daemon, runtime),
      databaseLine(runtime, settings),
    ];
    console.log(lines.join("\n"));
  });
