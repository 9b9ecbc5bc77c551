import type { Hono } from "hono";
import { startAdapterRowRemoval } from "./adapters/row-removal.js";
import { startSealer } from "./audit/seal.js";
import { Auth, type VerifyToken } from "./auth/auth.js";
import { startKeyRotation } from "./auth/key-rotation.js";
import { type Database, openDatabase } from "./db/database.js";
import { Events } from "./events/events.js";
import { startChunkRemoval } from "./files/remover.js";
import type { Gateway } from "./gateway/gateway.js";
import type { Connecting } from "./gateway/identity/connecting.js";
import { healthRoutes } from "./http/health.js";
import { createMetrics, metricsRoutes } from "./http/metrics.js";
import { addServerMetrics } from "./http/server-metrics.js";
import type { LoadedTools } from "./loader/load.js";
import type { Log } from "./log.js";
import { Cancellations } from "./mcp/2025/cancellations.js";
import { SessionStreams } from "./mcp/2025/session-streams.js";
import { addBuiltinTools } from "./mcp/builtin-tools.js";
import { ledgerRecords } from "./mcp/records.js";
import { createService } from "./mcp/service.js";
import { addTaskSend } from "./mcp/task-send.js";
import type { Tasks } from "./mcp/tasks.js";
import type { Periodic } from "./periodic.js";
import { registerTools } from "./queue/register.js";
import { adoptRetention } from "./queue/retention.js";
import { startSweeper } from "./queue/sweeper.js";
import { Worker } from "./queue/worker.js";
import { Runs } from "./replay/runs.js";
import { DeclaredSchedules } from "./schedules/declared.js";
import { startScheduler } from "./schedules/scheduler.js";
import type { Settings } from "./settings.js";
import { Catalog } from "./tools/catalog.js";
import type { Tool } from "./tools/tool.js";

const OWN_TOOLS = "your tools";

/** One process's parts, put together. The CLI and the library are both thin layers over it. */
export interface Runtime {
  /** For `taskledger worker`, it serves only health and metrics. */
  app: Hono;
  auth: Auth;
  db: Database;
  tasks: Tasks;
  /** Starting a worker starts these too. */
  events: Events;
  /** What is served now. */
  tools: Catalog;
  /** Replaces the tools, schedules and hooks that were given at the start. */
  reload(loaded: LoadedTools): Promise<void>;
  /** The other MCP servers, with the setting `servers`. */
  gateway?: Gateway;
  /** Starting a worker starts this too. */
  startSweeper(): void;
  startWorker(settings: Settings): Promise<Worker>;
  /** Ends streams and drains workers. Requests under way can still finish. */
  drain(): Promise<void>;
  close(): Promise<void>;
}

export async function openRuntime(
  settings: Settings,
  ownTools: LoadedTools,
  log: Log,
  { verifyToken, isLoneWorker }: { verifyToken?: VerifyToken; isLoneWorker?: boolean } = {},
): Promise<Runtime> {
  const http = isLoneWorker ? undefined : await import("./http/app.js");
  const db = await openDatabase(settings, log);
  const tools = new Catalog((added) => registerPolicies(db, added));
  const auth = new Auth(settings, db, log, verifyToken);
  const records = ledgerRecords(db, settings, log);
  const service = createService(records, tools, auth, settings, log);
  const { tasks, streams } = service;
  const events = new Events(db, settings, log);
  service.events = events;
  const sessions = {
    streams: new SessionStreams(db, tasks, log),
    cancellations: new Cancellations(db, log),
  };
  const metrics = createMetrics(db, streams, tools);
  const declared = new DeclaredSchedules(db, settings.lease, log);
  const workers: Worker[] = [];
  let maintenance: Periodic[] | undefined;
  let gateway: Gateway | undefined;
  let connecting: Connecting | undefined;
  let rotation: Periodic | undefined;
  let draining: Promise<unknown> | undefined;
  let closing: Promise<void> | undefined;

  async function drain(): Promise<void> {
    draining ??= Promise.all([
      streams.stop(),
      declared.stop(),
      gateway?.drain(),
      events.stop(),
      rotation?.stop(),
      ...(maintenance ?? []).map((each) => each.stop()),
      ...workers.map((each) => each.stop()),
    ]);
    await draining;
  }

  function close(): Promise<void> {
    closing ??= drain()
      // Inline calls may have begun meanwhile.
      .then(() => gateway?.drain())
      .then(() =>
        Promise.all([
          sessions.streams.stop(),
          sessions.cancellations.stop(),
          service.repeats?.stop(),
          records.close(),
          gateway?.close(),
        ]),
      )
      .then(() => db.close());
    return closing;
  }

  /** The embedded database has no other process, so a worker that has not stopped is alive. */
  function spared(): string[] {
    return settings.databaseUrl
      ? []
      : workers.filter(({ stopped }) => !stopped).map(({ id }) => id);
  }

  function ensureSweeper(): void {
    maintenance ??= [
      startSweeper(db, log, metrics, spared),
      startChunkRemoval(db, log),
      startAdapterRowRemoval(db, log),
      startScheduler(db, log),
      ...(settings.seal ? [startSealer(db, log)] : []),
    ];
  }

  async function checkSchedules(loaded: LoadedTools): Promise<void> {
    // A server that is down has not yet said which tools it has.
    if (gateway?.statuses().some(({ state }) => state !== "up" && state !== "skipped")) return;
    await declared.checkTools(loaded, tools);
    await events.hooks.checkTools(loaded, tools);
  }

  try {
    await tools.replace(OWN_TOOLS, ownTools.values());
    await addBuiltinTools(service);
    await addTaskSend(service, db);
    rotation = await startKeyRotation(db, events.key, log);
    if (settings.servers) {
      // Loaded late, since the MCP client is slow to load.
      const { Gateway } = await import("./gateway/gateway.js");
      const { Identities } = await import("./gateway/identity/identities.js");
      const { Connecting } = await import("./gateway/identity/connecting.js");
      const identities = new Identities({
        db,
        key: events.key,
        tools,
        log,
        anonymous: auth.anonymous,
      });
      connecting = new Connecting(identities);
      const decided: Settings = { ...settings, auth: auth.required ? "required" : "none" };
      gateway = new Gateway(settings.servers, tools, db, log, decided, identities);
      service.passthrough = gateway;
      addServerMetrics(metrics.registry, gateway.statuses);
      await gateway.start({ alone: [...ownTools.keys()].length === 0 });
    }
    await checkSchedules(ownTools);
    await declared.replace(ownTools.schedules ?? []);
    await events.hooks.replace(ownTools.hooks ?? []);
    // Last, so that a start which is refused changes nothing.
    await adoptRetention(db, settings.retention, log);

    const monitoring = healthRoutes(
      db,
      () => draining !== undefined,
      () =>
        workers.find(({ stopped, claims }) => !stopped && claims.failure)?.claims.failure?.summary,
    );
    monitoring.route("/", metricsRoutes(metrics, service));
    return {
      app: http?.createApp({ service, db, sessions, monitoring, connecting }) ?? monitoring,
      auth,
      db,
      tasks,
      events,
      tools,
      async reload(loaded) {
        await checkSchedules(loaded);
        await tools.replace(OWN_TOOLS, loaded.values());
        await declared.replace(loaded.schedules ?? []);
        await events.hooks.replace(loaded.hooks ?? []);
      },
      gateway,
      startSweeper: ensureSweeper,
      async startWorker(workerSettings) {
        if (draining) throw new Error("The ledger is closed");
        ensureSweeper();
        events.start(workerSettings);
        const worker = new Worker(db, tools, workerSettings, log, metrics, new Runs(db));
        workers.push(worker);
        await worker.start();
        return worker;
      },
      drain,
      close,
    };
  } catch (error) {
    await close();
    throw error;
  }
}

export function registerPolicies(db: Database, tools: Tool[]): Promise<void> {
  const policies = tools
    .filter((tool) => tool.kind !== "inline")
    .map((tool) => ({
      name: tool.name,
      ...tool.policy,
      ...tool.origin,
      requiredScopes: tool.requiredScopes,
      description: tool.listing.description,
      inputSchema: tool.listing.inputSchema,
      unlisted: tool.unlisted,
      runsOnWorker: tool.kind === "queued",
      messageSchema: tool.kind === "queued" ? tool.messages?.json : undefined,
    }));
  return registerTools(db, policies);
}
