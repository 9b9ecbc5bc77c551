// One caller's dealings with one task. It keeps everything that it is told.
import { setTimeout as delay } from "node:timers/promises";
import { wire2025, wire2026 } from "../../support/wire.js";
import { APPROVERS } from "./acts.js";
import { connect } from "./connection.js";
import { KINDS } from "./kinds.js";

const OWNERS = ["north", "south", "west"];
/** The scopes of everyone who calls. */
export const CALLERS = Object.fromEntries([
  ...OWNERS.map((name) => [name, []]),
  ...APPROVERS.map((name) => [name, ["finance"]]),
  ["operator", ["taskledger:admin"]],
]);

const FINAL = ["completed", "failed", "cancelled"];

export async function runTask(fleet, n, kind) {
  const { tool = "flow", script = kind, args, act } = KINDS[kind];
  const owner = OWNERS[n % OWNERS.length];
  const told = { n, kind, ids: [], errors: [] };
  const connection = connect(fleet);
  const { api, http } = connection;
  const request = (method, params) =>
    connection.request(owner, method, { taskId: told.ids[0], ...params });
  const operate = (action, body) => api("operator", `tasks/${told.ids[0]}/${action}`, body);

  /** Polls and answers questions, until the task is final or `reached` holds. */
  async function follow(reached) {
    for (let pauseMs = 300; !told.end; pauseMs = Math.min(pauseMs * 1.5, 1500)) {
      await delay(pauseMs);
      const task = await request("tasks/get");
      const { status, statusMessage, result } = task;
      if (FINAL.includes(status)) told.end = { status, statusMessage, content: result?.content };
      if (await reached?.(task)) return;
      await fleet.connectIfAsked(owner, statusMessage);
      for (const name of Object.keys(task.inputRequests ?? {})) {
        const inputResponses = { [name]: { action: "accept", content: { n } } };
        await request("tasks/update", { inputResponses });
      }
    }
  }

  async function start(wire) {
    // Without a key, a start whose answer is lost leaves a task that has no caller.
    const keyed = tool !== "job" || kind === "repeat";
    const _meta = keyed ? { "taskledger/idempotencyKey": `key ${n}` } : {};
    const name = typeof tool === "function" ? tool(n) : tool;
    const params = { name, arguments: { kind: script, n, ...args }, task: {}, _meta };
    const result = await connection.request(owner, "tools/call", params, wire);
    told.ids.push((result.task ?? result).taskId);
  }

  try {
    const wires = n % 2 ? [wire2025, wire2026] : [wire2026, wire2025];
    await Promise.all(wires.slice(0, kind === "repeat" ? 2 : 1).map(start));
    const download = (name) => http(owner, `/files/${told.ids[0]}/${name}`);
    await act?.({ told, request, operate, api, follow, download, note: fleet.note });
    await follow();
  } catch (error) {
    told.errors.push(error.message);
  }
  return told;
}
