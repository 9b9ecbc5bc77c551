import { type DrizzleDatabase, throughDrizzle } from "../db/through-drizzle.js";
import { LedgerError, parseInput } from "../errors.js";
import { isTaskId } from "../task/id.js";
import type { ToolResult } from "../task/result.js";
import { toSdkTask } from "../task/sdk-task.js";
import { fitText, identifier } from "../text.js";
import type { TaskRecord, TaskStoreAdapter } from "./record.js";
import {
  ADAPTER_ROWS,
  changeRow,
  deleteRow,
  insertRow,
  readRow,
  readRows,
  STORE,
  type TaskRow,
} from "./rows.js";

/**
 * Keeps a store's records in `taskledger.tasks`. It sees only rows that an adapter made, and with
 * `owner`, only that owner's.
 */
export function drizzleTaskAdapter(
  drizzle: DrizzleDatabase,
  options: { owner?: string } = {},
): Required<Omit<TaskStoreAdapter, "owner">> & Pick<TaskStoreAdapter, "owner"> {
  const run = throughDrizzle(drizzle);
  const owner = parseInput(identifier.optional(), options.owner, "owner");
  const own = { kind: ADAPTER_ROWS, owner };

  /** It needs no expected status: the database itself refuses any change to a final task. */
  async function write(
    id: string,
    { status, statusMessage, result }: TaskRecord,
  ): Promise<boolean> {
    const change = { status, message: statusMessage, result: result as ToolResult | undefined };
    return changeRow(run, { ...own, id }, change);
  }

  return {
    owner,
    async get(id) {
      const row = await readRow(run, { ...own, id });
      return row && toRecord(row);
    },
    async set(id, record) {
      if (!isTaskId(id))
        throw new LedgerError("invalid", "A task's id must come from generateTaskId()");
      const inserted = await insertRow(run, {
        id,
        owner: owner ?? record.owner ?? "local",
        tool: fitText(record.call?.name ?? STORE, 255),
        arguments: record.call?.arguments ?? {},
        ttlMs: record.ttl,
        pollIntervalMs: record.pollInterval,
        createdAt: new Date(record.createdAt),
        updatedAt: new Date(record.createdAt),
        createdBy: owner ?? STORE,
      });
      if (inserted && record.status === "working" && record.statusMessage === undefined) return;
      if (!(await write(id, record)))
        throw new LedgerError("conflict", `Task ${id} is final, and cannot be changed.`);
    },
    delete: (id) => deleteRow(run, { ...own, id }),
    list: async () => (await readRows(run, own)).map(toRecord),
    page: async (query) =>
      (await readRows(run, { ...query, ...own, owner: owner ?? query.owner })).map(toRecord),
    compareAndSet: (id, _expected, record) => write(id, record),
  };
}

function toRecord(row: TaskRow): TaskRecord {
  return {
    ...toSdkTask(row),
    status: row.status,
    ttl: row.storedTtlMs,
    ...(row.result && { result: row.result }),
    ...(row.tool !== STORE && { call: { name: row.tool, arguments: row.arguments } }),
    owner: row.owner,
  };
}
