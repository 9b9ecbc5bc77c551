import type { DetailedTask, Task, TaskStore } from "@modelcontextprotocol/server/ext/tasks";
import { sql } from "drizzle-orm";
import { type DrizzleDatabase, throughDrizzle } from "../db/through-drizzle.js";
import { toDetailedTask, toExtensionTask } from "../task/extension-task.js";
import { type ToolResult, toToolResult } from "../task/result.js";
import { changeRow, EXTENSION_ROWS, readRow, STORE, type TaskRow } from "./rows.js";

/**
 * The methods beyond the SDK's are for whoever does the work, in any process. A change throws when
 * there is no such task, and returns false when it has already finished.
 */
export interface ExtensionStore extends TaskStore {
  /** What the tool passed to `tasks.create`. */
  context(taskId: string): Promise<unknown>;
  status(taskId: string, message: string): Promise<boolean>;
  complete(taskId: string, result: ToolResult | string | number): Promise<boolean>;
  fail(taskId: string, message: string): Promise<boolean>;
}

/** A store for the SDK's `TasksExtension`, over `taskledger.tasks`. The principal is the owner. */
export function drizzleExtensionStore(drizzle: DrizzleDatabase): ExtensionStore {
  const run = throughDrizzle(drizzle);
  const kind = EXTENSION_ROWS;

  async function get(id: string, owner = "local"): Promise<DetailedTask | undefined> {
    const task = await readRow(run, { kind, id, owner });
    return task && (toDetailedTask(task, false) as unknown as DetailedTask);
  }

  return {
    async create({ ttlMs, pollIntervalMs, principal: owner = "local", context }) {
      const request = JSON.stringify({
        tool: STORE,
        arguments: JSON.stringify({ context }),
        owner,
        actor: owner,
        // A request for an unlimited TTL gets the longest one allowed.
        ttlMs: ttlMs ?? Number.MAX_SAFE_INTEGER,
        pollIntervalMs,
        external: true,
      });
      // Unlike an adapter's row, it is submitted, and so gets the ledger's deadline and TTL.
      const [created] = await run((db) =>
        db.select({ id: sql<string>`id` }).from(sql`taskledger._submit(${request}::text::json)`),
      );
      const task = created && (await readRow(run, { kind, id: created.id }));
      return toExtensionTask(task as TaskRow) as unknown as Task;
    },
    get: (id, access) => get(id, access?.principal),
    // These tasks ask no questions, so any answers are ignored.
    update: async (id, _answers, access) => (await get(id, access?.principal)) !== undefined,
    async cancel(id, { principal: owner = "local" } = {}) {
      if (!(await get(id, owner))) return false;
      await changeRow(run, { kind, id, owner }, { status: "cancelled" });
      return true;
    },

    async context(id) {
      const row = await readRow(run, { kind, id });
      return (row?.arguments as { context?: unknown } | undefined)?.context;
    },
    status: (id, message) => changeRow(run, { kind, id }, { status: "working", message }),
    complete: async (id, result) =>
      changeRow(run, { kind, id }, { status: "completed", result: toToolResult(result) }),
    fail: (id, message) => changeRow(run, { kind, id }, { status: "failed", message }),
  };
}
