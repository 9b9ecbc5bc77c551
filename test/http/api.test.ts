import { expect, test } from "vitest";
import { reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";
import { bearer } from "../support/wire.js";

const ADMIN = "taskledger:admin";

async function setUp() {
  const verifyToken = (scope) => ({ owner: "olga", scopes: [scope] });
  const ledger = await startLedger({ tools: TOOLS, verifyToken });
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

test("every route needs the admin scope", async () => {
  const { ledger, api } = await setUp();
  const id = await ledger.submit("hold");
  const changes = ["cancel", "retry", "answer", "signal", "complete", "fail"];
  for (const [path, body] of [
    ["/tasks"],
    [`/tasks/${id}`],
    ...changes.map((name) => [`/tasks/${id}/${name}`, {}]),
  ]) {
    expect((await api(path, body, null))[0]).toBe(401);
    expect(await api(path, body, "read")).toMatchObject([
      403,
      { error: { message: expect.stringContaining(ADMIN) } },
    ]);
  }
  expect((await ledger.get(id)).status).toBe("working");
});

test("the list filters and pages, and names what is wrong with a filter", async () => {
  const { ledger, api } = await setUp();
  const failed = await reaches(ledger, await ledger.submit("throwing", {}, { owner: "ann" }), {
    status: "failed",
  });
  const held = await reaches(ledger, await ledger.submit("hold"), {
    phase: "waiting for a signal",
  });
  const ids = async (query) => (await api(`/tasks?${query}`))[1].tasks.map(({ id }) => id);

  expect(await ids("status=failed")).toEqual([failed]);
  expect(await ids("status=working")).toEqual([held]);
  expect(await ids("tool=hold")).toEqual([held]);
  expect(await ids("owner=ann")).toEqual([failed]);
  expect(await ids("olderThan=1h")).toEqual([]);
  expect(await ids("newerThan=1h")).toEqual([held, failed]);
  expect(await ids(`cursor=${(await api("/tasks?limit=1"))[1].nextCursor}`)).toEqual([failed]);
  for (const [query, cause] of [
    ["status=done", "status"],
    ["limit=501", "limit"],
    ["colour=red", "colour"],
    ["cursor=x", "cursor"],
    ["tool=%00", "tool"],
  ])
    expect(await api(`/tasks?${query}`)).toMatchObject([
      400,
      { error: { message: expect.stringContaining(cause) } },
    ]);
});

test("each change is made once, in the operator's name", async () => {
  const { ledger, api } = await setUp();
  const text = (value) => ({ result: { content: [{ text: value }] } });
  for (const [tool, action, body, event, outcome] of [
    ["hold", "cancel", {}, "cancelled", { status: "cancelled" }],
    ["hold", "complete", { result: 5 }, "completed", text("5")],
    ["hold", "fail", { message: "Given up" }, "failed", { statusMessage: "Given up" }],
    ["hold", "signal", { name: "go", value: "went" }, "signalled", text("went")],
    ["ask", "answer", { name: "colour", content: { colour: "teal" } }, "answered", text("teal")],
  ]) {
    const id = await reaches(ledger, await ledger.submit(tool), {
      phase: expect.stringContaining("waiting"),
    });
    const [status, { history }] = await api(`/tasks/${id}/${action}`, body);
    expect(status).toBe(200);
    expect(history).toContainEqual(expect.objectContaining({ event, actor: "operator:olga" }));
    expect(await ledger.wait(id)).toMatchObject(outcome);
    expect(await api(`/tasks/${id}/${action}`, body)).toMatchObject([
      409,
      { error: { kind: "conflict" } },
    ]);
    expect((await api(`/tasks/nothing/${action}`, body))[0]).toBe(404);
  }
});

test("a body that does not fit changes nothing, and only a finished task can be retried", async () => {
  const { ledger, api } = await setUp();
  const id = await reaches(ledger, await ledger.submit("ask"), { status: "input_required" });
  for (const [action, body] of [
    ["complete", {}],
    ["complete", { result: { a: 1 } }],
    ["fail", {}],
    ["signal", { name: "" }],
    ["answer", { name: "colour", content: { colour: 1 } }],
  ])
    expect((await api(`/tasks/${id}/${action}`, body))[0]).toBe(400);
  expect((await api(`/tasks/${id}/retry`, {}))[0]).toBe(409);

  await ledger.cancel(id);
  expect(await api(`/tasks/${id}/retry`, {})).toMatchObject([201, { retryOf: id, tool: "ask" }]);
});
