import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { TOOLS } from "../support/tools.js";

const pair = defineTask({
  name: "pair",
  handler: async (_, ctx) => void (await ctx.map("parts", "hold", [{ n: "one" }, { n: "two" }])),
});

test("show prints a tree, and cancel and retry take the filters of ls and ask first", async () => {
  const ledger = await startLedger({ tools: [...TOOLS, pair] });
  const run = (args, input) => cli(args, { env: { TASKLEDGER_URL: ledger.url }, input });
  const count = async (filter) => (await ledger.list(filter)).tasks.length;
  const id = await ledger.submit("pair");
  await expect.poll(() => count({ phase: "waiting for a signal" })).toBe(2);

  const [shown, listed, empty, both, declined] = await Promise.all([
    run(["show", id]),
    run(["ls", "--parent", id, "--search", "two", "--json"]),
    run(["cancel", "--yes"]),
    run(["cancel", id, "--tool", "hold"]),
    run(["cancel", "--tool", "hold"], "no\n"),
  ]);
  expect(shown.stdout).toMatch(/^pair .* working +children: 2 working\n {2}hold +parts\[0\] /m);
  expect(JSON.parse(listed.stdout).tasks).toHaveLength(1);
  expect([empty, both, declined]).toMatchObject([
    { code: 1, stderr: expect.stringContaining("Give a task's id, or a filter") },
    { code: 1, stderr: expect.stringContaining("do not go with an id") },
    { code: 1, stderr: expect.stringMatching(/Cancel 2 tasks\?.*Nothing was changed/s) },
  ]);
  expect(await count({ status: "working" })).toBe(3);

  expect((await run(["cancel", "--tool", "pair"], "yes\n")).stdout).toBe("Cancelled 1 task.\n");
  const resumed = await run(["retry", "--resume", "--status", "cancelled", "--yes", "--json"]);
  expect(JSON.parse(resumed.stdout)).toMatchObject({ count: 1 });
  expect(await count({ tool: "pair" })).toBe(2);
});

test("ls finds tasks by their root, their worker, their cause and when they finished", async () => {
  const ledger = await startLedger({ backend: "pglite", tools: [...TOOLS, pair] });
  const run = (...args) => cli(["ls", "--json", ...args], { env: { TASKLEDGER_URL: ledger.url } });
  const count = async (filter) => (await ledger.list(filter)).tasks.length;
  const root = await ledger.submit("pair");
  const failed = await ledger.submit("throwing", { why: "Order 7 is gone" });
  await expect.poll(() => count({ phase: "waiting" })).toBe(3);
  await expect.poll(() => count({ unresolved: true })).toBe(1);
  const [{ finishedAt }] = (await ledger.list({ status: "failed" })).tasks;
  const worker = (await ledger.history(failed)).find(({ event }) => event === "started").actor;
  const at = finishedAt.toISOString();

  const listed = await Promise.all([
    run("--root", root, "--worker", worker),
    run("--cause", "Order 8 is gone", "--unresolved", "--refused", "false", "--finished-since", at),
  ]);
  expect(listed.map(({ stdout }) => JSON.parse(stdout).tasks.length)).toEqual([2, 1]);
  for (const filter of [{ worker: "local" }, { heldBy: worker }, { leftBehind: "all" }])
    expect(await count(filter)).toBe(0);
  for (const finishedUntil of [finishedAt, at.slice(0, -1), "2999-01-01", "2999-01-01T00:00+02:00"])
    expect(await count({ finishedUntil })).toBe(1);
  for (const finishedSince of ["yesterday", "2026-02-30", "0000-01-01"])
    await expect(count({ finishedSince })).rejects.toThrow(/finishedSince/);
  expect((await fetch(`${ledger.url}/console`)).status).toBe(200);
});
