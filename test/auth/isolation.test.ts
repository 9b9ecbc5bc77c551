import { UnsecuredJWT } from "jose";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startIssuer } from "../support/issuer.js";
import { reaches, startLedger } from "../support/ledger.js";
import { cli, createKey } from "../support/processes.js";
import { TOOLS } from "../support/tools.js";
import { bearer, gather, wire2025, wire2026 } from "../support/wire.js";

const UNKNOWN = "01900000-0000-7000-8000-000000000000";
const inputResponses = { colour: { action: "decline" } };
const builtin = (name) => (taskId) => ({ name, arguments: { taskId } });

/** Every method that takes a task. The blocking ones get a finished task, the rest a waiting one. */
const ON_A_TASK = [
  [wire2025, "tasks/get", (taskId) => ({ taskId })],
  [wire2025, "tasks/result", (taskId) => ({ taskId }), "finished"],
  [wire2025, "tasks/cancel", (taskId) => ({ taskId })],
  [wire2025, "tools/call", builtin("task_wait"), "finished"],
  [wire2025, "tools/call", builtin("task_cancel")],
  [wire2026, "tasks/get", (taskId) => ({ taskId })],
  [wire2026, "tasks/update", (taskId) => ({ taskId, inputResponses })],
  [wire2026, "tasks/cancel", (taskId) => ({ taskId })],
  [wire2026, "subscriptions/listen", (id) => ({ notifications: { taskIds: [id] } }), "finished"],
  [wire2026, "tools/call", builtin("task_wait"), "finished"],
  [wire2026, "tools/call", builtin("task_cancel")],
];
const LISTS = [
  [wire2025, "tasks/list", () => ({})],
  [wire2025, "tools/call", () => ({ name: "task_list" })],
  [wire2026, "tools/call", () => ({ name: "task_list" })],
];
const OTHERS = [
  [wire2025, "initialize", () => ({})],
  [wire2025, "tools/list", () => ({})],
  [wire2025, "tools/call", () => ({ name: "echo", task: {} })],
  [wire2026, "server/discover", () => ({})],
  [wire2026, "tools/list", () => ({})],
  [wire2026, "tools/call", () => ({ name: "echo" })],
];

describeOnPostgres("every method on both wires", () => {
  async function setUp() {
    const [{ url: databaseUrl }, issuer] = await Promise.all([freshDatabase(), startIssuer()]);
    const ledger = await startLedger({ databaseUrl, tools: TOOLS, ...issuer.settings });
    /** All that the caller is sent, without the request's own id. */
    async function hear(token, [wire, method, params], taskId) {
      const heard = gather(await wire(ledger.url, bearer(token)).send(method, params(taskId)));
      await heard.ended;
      return JSON.stringify(heard.messages).replace(/(id|subscriptionId)":\d+/g, "");
    }
    async function annsTask(finished) {
      const id = await ledger.submit(finished ? "echo" : "ask", {}, { owner: "ann" });
      return reaches(ledger, id, { status: finished ? "completed" : "input_required" });
    }
    return { databaseUrl, issuer, ledger, hear, annsTask };
  }

  test("serves the owner, and shows anyone else what an unknown task would", async () => {
    const { databaseUrl, issuer, ledger, hear, annsTask } = await setUp();
    const [ann, ...strangers] = await Promise.all([
      createKey(databaseUrl, "ann"),
      createKey(databaseUrl, "bob", "taskledger:admin"),
      issuer.sign({ sub: "ann" }),
    ]);
    for (const row of ON_A_TASK) {
      const taskId = await annsTask(row[3]);
      const before = await ledger.history(taskId);
      const unknown = await hear(ann, row, UNKNOWN);
      for (const stranger of strangers) expect(await hear(stranger, row, taskId)).toBe(unknown);
      expect(await ledger.history(taskId)).toEqual(before);

      const own = await hear(ann, row, taskId);
      expect(own).not.toBe(unknown);
      expect(own).not.toMatch(/"error"|"isError"/);
    }
    const taskId = await annsTask();
    for (const row of LISTS) {
      expect(await hear(ann, row)).toContain(taskId);
      for (const stranger of strangers) expect(await hear(stranger, row)).toContain('"tasks":[]');
    }
  });

  test("challenges whoever has no valid credentials, and changes nothing", async () => {
    const { databaseUrl, issuer, ledger, annsTask } = await setUp();
    const env = { DATABASE_URL: databaseUrl };
    const [revoked, live] = await Promise.all([1, 2].map(() => createKey(databaseUrl, "ann")));
    await cli(["key", "revoke", revoked], { env });
    const tokens = {
      none: undefined,
      revoked,
      "expired key": (
        await cli(["key", "create", "ann", "--expires", "1ms"], { env })
      ).stdout.trim(),
      "guessed key": live.slice(0, 12).padEnd(live.length, "A"),
      expired: await issuer.sign({ sub: "ann", exp: Date.now() / 1000 - 60 }),
      "wrong audience": await issuer.sign({ sub: "ann", aud: "https://other.example" }),
      "wrong issuer": await issuer.sign({ sub: "ann", iss: "https://other.example" }),
      "wrong signer": await (await startIssuer()).sign(issuer.claims({ sub: "ann" })),
      unsigned: new UnsecuredJWT(issuer.claims({ sub: "ann" })).encode(),
    };
    const taskId = await annsTask();
    for (const [kind, token] of Object.entries(tokens)) {
      const responses = await Promise.all([
        fetch(`${ledger.url}/mcp`, { headers: bearer(token) }),
        ...[...ON_A_TASK, ...LISTS, ...OTHERS].map(([wire, method, params]) =>
          wire(ledger.url, bearer(token)).send(method, params(taskId)),
        ),
      ]);
      for (const { status, headers } of responses) {
        expect(status, kind).toBe(401);
        expect(headers.get("www-authenticate")).toMatch(/^Bearer .*resource_metadata=/);
      }
    }
    expect((await ledger.list()).tasks).toMatchObject([{ id: taskId, status: "input_required" }]);
  });
});
