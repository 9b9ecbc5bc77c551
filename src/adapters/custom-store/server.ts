// The server for a tools folder with a `task-store.ts` beside it. It has no queue, worker, console
// or operator API. Only the CLI imports this file, and nothing imports the rest of this folder.
import type { TaskStore } from "@modelcontextprotocol/sdk/experimental/tasks/interfaces.js";
import type { Hono } from "hono";
import { Auth } from "../../auth/auth.js";
import { openDatabase } from "../../db/database.js";
import { LedgerError } from "../../errors.js";
import { healthRoutes } from "../../http/health.js";
import { mcpRoutes } from "../../http/mcp-routes.js";
import { createMetrics, metricsRoutes } from "../../http/metrics.js";
import type { Log } from "../../log.js";
import { Cancellations } from "../../mcp/2025/cancellations.js";
import { addBuiltinTools } from "../../mcp/builtin-tools.js";
import { createService } from "../../mcp/service.js";
import type { Settings } from "../../settings.js";
import { Catalog } from "../../tools/catalog.js";
import type { Tools } from "../../tools/tool.js";
import { checkIsolation, needsQueue } from "./load.js";
import { customStoreRecords } from "./records.js";

export interface CustomStoreServer {
  app: Hono;
  auth: Auth;
  drain(): Promise<void>;
  close(): Promise<void>;
}

export async function openCustomStore(
  command: "serve" | "worker",
  store: TaskStore,
  { settings, tools, log }: { settings: Settings; tools: Tools; log: Log },
): Promise<CustomStoreServer> {
  if (command === "worker") throw needsQueue("A worker");
  if (settings.servers) throw needsQueue("--servers");

  const keysDb = settings.databaseUrl ? await openDatabase(settings, log) : undefined;
  const auth = new Auth(settings, keysDb, log);
  try {
    if (auth.required && !keysDb && !settings.oauthIssuer) {
      throw new LedgerError(
        "invalid",
        "Authentication is on, and a task store keeps no API keys. Set DATABASE_URL for them, or set up OAuth.",
      );
    }
    if (auth.required) await checkIsolation(store);
  } catch (error) {
    await keysDb?.close();
    throw error;
  }

  const records = customStoreRecords(store, tools, settings, log);
  const catalog = new Catalog();
  await catalog.replace("your tools", tools.values());
  const service = createService(records, catalog, auth, settings, log);
  await addBuiltinTools(service);
  let draining: Promise<unknown> | undefined;
  async function drain(): Promise<void> {
    draining ??= service.streams.stop();
    await draining;
  }
  const health = healthRoutes(keysDb, () => draining !== undefined);
  const metrics = metricsRoutes(createMetrics(undefined, service.streams, catalog), service);
  return {
    app: mcpRoutes(service, { cancellations: new Cancellations(undefined, log) })
      .route("/", health)
      .route("/", metrics),
    auth,
    drain,
    async close() {
      await drain();
      await records.close();
      await keysDb?.close();
    },
  };
}
