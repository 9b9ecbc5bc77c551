import { defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { bearer } from "../support/wire.js";

const ADMIN = "taskledger:admin";
const NAME = "é/50% ?#";
const PATH = `/schedules/${encodeURIComponent(NAME)}`;
const tool = defineTask({ name: "pdf/make", input: { n: z.number().default(1) }, handler() {} });
const yearly = { name: NAME, cron: "0 3 1 1 *", timeZone: "Asia/Tokyo", tool: tool.name };

async function setUp() {
  const verifyToken = (scope) => ({ owner: "olga", scopes: [scope] });
  const ledger = await startLedger({ tools: [tool], verifyToken });
  async function api(path, body, token = ADMIN) {
    const response = await fetch(`${ledger.url}/api${path}`, {
      method: body ? "POST" : "GET",
      headers: { ...bearer(token), "content-type": "application/json" },
      body: JSON.stringify(body),
    });
    return [response.status, await response.json()];
  }
  return { ledger, api };
}

test("the API makes, pages, runs, pauses and removes schedules, for admins only", async () => {
  const { ledger, api } = await setUp();
  const changes = ["run", "pause", "unpause", "unschedule"].map((action) => `${PATH}/${action}`);
  for (const path of ["/schedules", "/tools/x/pause", ...changes])
    expect((await api(path, {}, "read"))[0]).toBe(403);
  for (const path of ["/schedules", "/pauses"])
    expect((await api(path, undefined, null))[0]).toBe(401);
  for (const path of changes) expect((await api(path, {}))[0]).toBe(404);
  expect(await api("/schedules", { ...yearly, arguments: { n: "1" } })).toMatchObject([
    400,
    { error: { message: expect.stringContaining("arguments: ") } },
  ]);

  const nextAt = expect.stringMatching(/-12-31T18:00:00.000Z$/);
  expect(await api("/schedules", yearly)).toMatchObject([
    200,
    { name: NAME, nextAt, lastAt: null },
  ]);
  await api("/schedules", { ...yearly, name: "a", owner: "ann" });
  const [, page] = await api("/schedules?limit=1");
  expect(page.schedules).toMatchObject([{ name: "a" }]);
  expect((await api(`/schedules?cursor=${page.nextCursor}`))[1]).toEqual({
    total: page.total,
    schedules: [expect.objectContaining({ name: NAME })],
  });
  expect((await api("/schedules?owner=ann"))[1].schedules).toMatchObject([{ name: "a" }]);
  expect((await api("/schedules?cursor=AA"))[0]).toBe(400);

  expect(await api(`${PATH}/pause`, {})).toEqual([
    200,
    { kind: "schedule", name: NAME, changed: true },
  ]);
  await api("/tools/pdf%2Fmake/pause", {});
  expect((await api("/pauses"))[1].pauses).toMatchObject([
    { kind: "tool", name: "pdf/make", pausedBy: "operator:olga" },
    { kind: "schedule", name: NAME, pausedBy: "operator:olga" },
  ]);
  const [status, task] = await api(`${PATH}/run`, {});
  expect([status, task.history[0].actor]).toEqual([201, "operator:olga"]);
  expect((await api(`${PATH}/run`, {}))[0]).toBe(409);
  await api("/tools/pdf%2Fmake/unpause", {});
  expect((await api(`${PATH}/unschedule`, {}))[0]).toBe(200);
  expect((await ledger.wait(task.id)).status).toBe("completed");
});

test("the CLI lists, runs, pauses and removes a schedule", async () => {
  const { ledger } = await setUp();
  await ledger.schedule(yearly);
  const env = { TASKLEDGER_URL: ledger.url, TASKLEDGER_KEY: ADMIN };
  const run = async (...args) => (await cli(args, { env })).stdout.trim();

  expect(await run("pause", NAME)).toBe(`The schedule ${NAME} is paused.`);
  expect(await run("pause", "--list")).toMatch(/schedule .* operator:olga/);
  await ledger.wait(await run("schedules", "run", NAME));
  expect(await run("unpause", NAME, "--schedule")).toBe(`The schedule ${NAME} is unpaused.`);
  await expect
    .poll(async () => (await ledger.schedules()).schedules[0].nextAt > new Date())
    .toBe(true);
  expect(await run("schedules", "--tool", tool.name)).toMatch(
    /Asia\/Tokyo +active +\S+Z +completed +\d+-12-31T18:00:00Z/,
  );
  await run("schedules", "remove", NAME);
  expect((await ledger.schedules()).schedules).toEqual([]);
});
