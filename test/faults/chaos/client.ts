// One caller's dealings with one task. It keeps everything that it is told.
import { setTimeout as delay } from "node:timers/promises";
import { wire2025, wire2026 } from "../../support/wire.js";

export const KINDS = ["steps", "sleep", "question", "flaky", "doomed", "cancel", "repeat"];
export const FINAL = ["completed", "failed", "cancelled"];

/** Asks either server until one answers with something other than an outage. */
export async function ask(urls, wire, method, params, stop) {
  for (let turn = Math.floor(Math.random() * urls.length); ; turn++) {
    stop.throwIfAborted();
    const reply = await wire(urls[turn % urls.length])
      .request(method, params, { signal: AbortSignal.timeout(3000) })
      .catch(() => {});
    if (reply?.result || (reply?.error && reply.error.code !== -32603)) return reply;
    await delay(100);
  }
}

export async function runTask(urls, n, kind, stop) {
  const told = { n, kind, ids: [], states: [], errors: [] };
  async function request(wire, method, params) {
    const { result, error } = await ask(urls, wire, method, params, stop);
    if (error) told.errors.push(`${method}: ${error.message}`);
    return result;
  }
  const start = async (wire) => {
    const _meta = kind === "repeat" ? { "taskledger/idempotencyKey": `key ${n}` } : {};
    const result = await request(wire, "tools/call", {
      name: "job",
      arguments: { kind, n },
      task: {},
      _meta,
    });
    if (result) told.ids.push((result.task ?? result).taskId);
  };
  const wires = n % 2 ? [wire2025, wire2026] : [wire2026, wire2025];
  await Promise.all(wires.slice(0, kind === "repeat" ? 2 : 1).map(start));

  const [taskId] = told.ids;
  if (kind === "cancel") {
    await delay(n % 300);
    await request(wire2026, "tasks/cancel", { taskId });
  }
  while (told.errors.length === 0 && !FINAL.includes(told.states.at(-1)?.status)) {
    await delay(250);
    const task = await request(wire2026, "tasks/get", { taskId });
    if (task) told.states.push(task);
    if (task?.inputRequests?.n) {
      const inputResponses = { n: { action: "accept", content: { n } } };
      await request(wire2026, "tasks/update", { taskId, inputResponses });
    }
  }
  return told;
}
