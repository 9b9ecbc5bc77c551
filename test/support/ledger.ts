import { once } from "node:events";
import { serve } from "@hono/node-server";
import { openLedger } from "taskledger";
import { expect, onTestFinished } from "vitest";
import { freshStorage } from "./database.js";

/** Serves a Hono app on loopback until the running test ends, and returns its origin. */
export async function listen(app) {
  const server = serve({ fetch: app.fetch, hostname: "127.0.0.1", port: 0 });
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  await once(server, "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

/** A replica in this process, with `url`. It has fresh storage unless given some, and a worker. */
export async function startLedger({ backend, worker = true, ...options } = {}) {
  const storage = options.databaseUrl || options.dataDir ? {} : await freshStorage(backend);
  const ledger = await openLedger({ logLevel: "error", shutdownGrace: 0, ...storage, ...options });
  onTestFinished(() => ledger.close());
  if (worker) await ledger.startWorker();
  return Object.assign(ledger, { url: await listen(ledger.app) });
}

/** A promise that a test resolves, for holding a handler in place. */
export function gate() {
  let open: (value?: unknown) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  return Object.assign(opened, { open });
}

/** Waits until the task's row in the operator's list has these fields, and returns its id. */
export async function reaches(ledger, id, fields) {
  await expect
    .poll(async () => (await ledger.list({ limit: 500 })).tasks.find((task) => task.id === id))
    .toMatchObject(fields);
  return id;
}
