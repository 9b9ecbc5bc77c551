// What `serve` and `worker` share: their flags, start-up and shutdown.

import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { setTimeout as delay } from "node:timers/promises";
import { getRequestListener } from "@hono/node-server";
import { Command } from "commander";
import type { Hono } from "hono";
import type { CustomStoreServer } from "../adapters/custom-store/server.js";
import { LedgerError, messageOf } from "../errors.js";
import type { LoadedTools } from "../loader/load.js";
import { createLog, type Log } from "../log.js";
import type { Runtime } from "../runtime.js";
import type { Settings } from "../settings.js";
import { flushSpans } from "../traces.js";
import { preparePglite, readSettings } from "./environment.js";
import { Rereader } from "./reread.js";
import type { ToolsWatcher } from "./watch.js";

// At a stop, a new connection gets this long to begin its request.
const FIRST_BYTE_MS = 500;
// A call that runs past the grace period gets this long to send its response.
const LAST_BYTE_MS = 200;

export interface Daemon {
  command: "serve" | "worker";
  settings: Settings;
  tools: LoadedTools;
  log: Log;
  rereader: Rereader;
  /** With `--watch` and a tools folder. */
  watcher?: ToolsWatcher;
}

/** What a daemon runs, and stops at a signal. */
type Running = Pick<Runtime, "drain" | "close" | "gateway">;

export function daemonCommand(name: string): Command {
  return new Command(name)
    .argument("[tools]", "the folder of tool modules (default: tools, or none with --servers)")
    .option("--servers <file>", "also take the tools of the MCP servers in this mcp.json")
    .option("--concurrency <n>", "how many attempts this process runs at once (default: 32)")
    .option("--lease <duration>", "how soon a dead worker's tasks start again (default: 15s)")
    .option("--no-migrate", "refuse a database that is not up to date, instead of migrating it");
}

/** With `customStore`, the folder's own task store takes the place of `openRuntime`. */
export async function loadDaemon(
  command: Daemon["command"],
  named: string | undefined,
  flags: Record<string, unknown>,
): Promise<Daemon & { customStore?: CustomStoreServer }> {
  // Commander makes a --no- flag true when it is absent, which would hide the environment.
  const { watch, migrate, ...given } = flags;
  const settings = readSettings({ ...given, migrate: migrate ? undefined : false });
  const log = createLog(settings.logLevel ?? "info");
  // One handler's unhandled rejection must not kill the other tasks in this process.
  process.on("unhandledRejection", (err) => log.error({ err }, "unhandled promise rejection"));

  preparePglite(settings);
  const rereader = new Rereader(settings.servers, log, Boolean(watch));

  // With --servers, a folder called "tools" is loaded only if it is named.
  const folder = named ?? (settings.servers ? undefined : "tools");
  if (folder === undefined) {
    return { command, settings, tools: new Map(), log, rereader };
  }

  // Not at the top, so that --help and usage errors are fast. But before the tools: once their
  // hooks are installed, an import costs twice as much.
  await Promise.all([
    import("../index.js"),
    !settings.databaseUrl && import("@electric-sql/pglite"),
    command === "serve" && import("../http/app.js"),
    settings.servers && import("../gateway/gateway.js"),
  ]);
  const { loadTools } = await import("../loader/load.js");
  const { loadCustomStore } = await import("../adapters/custom-store/load.js");
  const watcher = watch ? new (await import("./watch.js")).ToolsWatcher(folder, log) : undefined;
  const tools = await (watcher?.load() ?? loadTools(folder, log));
  const daemon = { command, settings, tools, log, watcher, rereader };
  const store = await loadCustomStore(folder, tools);
  if (!store) return daemon;
  const { openCustomStore } = await import("../adapters/custom-store/server.js");
  return { ...daemon, customStore: await openCustomStore(command, store, daemon) };
}

export async function startRuntime(daemon: Daemon): Promise<Runtime> {
  const { command, settings, tools, log, rereader } = daemon;
  const { openRuntime } = await import("../runtime.js");
  const runtime = await openRuntime(settings, tools, log, { isLoneWorker: command === "worker" });
  if (runtime.gateway) rereader.follow(runtime.gateway);
  return runtime;
}

export function databaseLine({ db }: Runtime, { databaseUrl }: Settings): string {
  const embedded =
    "\n            For one process, and for trying things out. Set DATABASE_URL for Postgres.";
  return `  Database  ${db.location}${databaseUrl ? "" : embedded}`;
}

/** Returns the server, and the URL that it is on. */
export async function listen(
  { settings }: Daemon,
  running: Running,
  app: Hono,
): Promise<[Server, string]> {
  const { host, port } = settings;
  // Longer than a load balancer's idle time-out, so that we are never the side that closes.
  const server = createServer({ keepAliveTimeout: 75_000 }, getRequestListener(app.fetch));
  try {
    await once(server.listen({ host, port, backlog: 4096 }), "listening");
  } catch (error) {
    await running.close();
    const taken = (error as NodeJS.ErrnoException).code === "EADDRINUSE";
    throw new LedgerError(
      "conflict",
      taken
        ? `Port ${port} is already in use. Choose another with --port.`
        : `Cannot listen on ${host}:${port}: ${messageOf(error)}`,
    );
  }
  const bound = (server.address() as AddressInfo).port;
  return [server, `http://${host.includes(":") ? `[${host}]` : host}:${bound}`];
}

/** The first signal shuts down gracefully, and a second exits at once. */
export function runUntilSignal({ settings, log }: Daemon, running: Running, server?: Server): void {
  const sockets = new Set<Socket>();
  server?.on("connection", (socket) => {
    sockets.add(socket.once("close", () => sockets.delete(socket)));
  });
  let stopping = false;
  async function stop(signal: string): Promise<void> {
    if (stopping) process.exit(1);
    stopping = true;
    log.info({ signal }, "stopping");
    const graceOver = delay(settings.shutdownGrace);
    // Keep the port open while gateway calls finish: they may need an answer, or deliver a result.
    if (running.gateway) await running.drain();
    const answered = new Promise((resolve) =>
      server ? server.close(resolve) : resolve(undefined),
    );
    // A kept-alive connection would otherwise hold the server open after its last response.
    setInterval(() => server?.closeIdleConnections(), 50);
    // Browsers and fetch open connections ahead of need, and Node does not count those as idle.
    setTimeout(() => {
      for (const socket of sockets) if (socket.bytesRead === 0) socket.destroy();
    }, FIRST_BYTE_MS);
    await running.drain();
    await Promise.race([answered, graceOver.then(() => delay(LAST_BYTE_MS))]);
    await Promise.all([running.close(), flushSpans()]);
    log.info("stopped");
    // Exit explicitly: the handlers of tasks that were handed back may still be running.
    process.exit(0);
  }
  process.on("SIGTERM", stop).on("SIGINT", stop);
}

export function toolsLine({ tools }: Daemon, runtime?: Runtime): string {
  const own = [...tools.keys()].join(", ");
  const servers = runtime?.gateway
    ?.statuses()
    .map(
      ({ name, state, tools: count, message }) =>
        `${name} (${state !== "up" ? state : message ? "held back" : `${count} tools`})`,
    );
  const schedules = tools.schedules?.map(({ name }) => name).join(", ");
  const hooks = tools.hooks?.map(({ name }) => name).join(", ");
  return [
    own && `  Tools     ${own}`,
    schedules && `  Schedules ${schedules}`,
    hooks && `  Hooks     ${hooks}`,
    servers && `  Servers   ${servers.join(", ")}`,
  ]
    .filter(Boolean)
    .join("\n");
}
