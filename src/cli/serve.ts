import type { Command } from "commander";
import { daemonCommand, listen, openDaemon, runUntilSignal } from "./daemon.js";

export const serveCommand: Command = daemonCommand("serve")
  .description("serve a folder of tools over MCP, and run their tasks")
  .option("--port <n>", "the port to listen on (default: 3000)")
  .option("--host <host>", "the address to listen on (default: 127.0.0.1)")
  .option("--auth <none|required>", "(default: none on loopback, otherwise required)")
  .option("--no-worker", "leave the tasks to `taskledger worker` processes")
  .action(async (folder: string, { worker, ...flags }: Record<string, unknown>) => {
    const daemon = await openDaemon(folder, flags);
    const { runtime, settings, log } = daemon;
    const [server, url] = await listen(daemon, runtime.app);
    runtime.startSweeper();
    if (worker && runtime.db) await runtime.startWorker(settings);

    if (runtime.auth.anonymous) {
      log.warn(
        "authentication is off on a network address: anyone can start tasks, and read any whose id they have. Listing, the operator API and the console are off.",
      );
    }
    const auth = runtime.auth.required
      ? "required; `taskledger key create <owner>` makes a key"
      : "none";
    const lines = [
      `taskledger is listening on ${url}/mcp`,
      ...(runtime.db && !runtime.auth.anonymous ? [`  Console   ${url}/console`] : []),
      `  Auth      ${auth}`,
    ];
    runUntilSignal(daemon, lines.join("\n"), server);
  });
