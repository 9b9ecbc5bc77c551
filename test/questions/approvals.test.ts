import { json, NonRetryableError, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { CLIENTS, GENERATIONS, sdkClient } from "../support/clients.js";
import { BACKENDS, describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail, startHandlers } from "../support/handlers.js";
import { ADMIN, startWithPeople } from "../support/people.js";
import { bearer, TASKS_EXTENSION, wire2026 } from "../support/wire.js";

const question = { message: "Pay?", schema: z.object({ ok: z.boolean() }) };
const approval = { ...question, approvers: "finance" };
const pay = async (ctx) => json(await ctx.elicit("ok", approval));
const YES = { action: "accept", content: { ok: true } };
const ANN = "ann,finance";
const BOB = "bob,finance";

const refusal = (status, words) => [status, { error: { message: expect.stringMatching(words) } }];
const answer = (ledger, token, id, body) =>
  ledger.api(token, `/tasks/${id}/answer`, { name: "ok", ...YES, ...body });
const inbox = async (ledger, token) => (await ledger.api(token, "/approvals"))[1].approvals;
const replyOf = async (ledger, id) => (await ledger.wait(id)).result.structuredContent;

async function asking(ledger, id) {
  await expect.poll(async () => (await ledger.get(id)).statusMessage).toMatch(/^Waiting for a/);
  return id;
}
const ask = async (ledger, tool = "pay", owner = "ann") =>
  asking(ledger, await ledger.submit(tool, { secret: "hush" }, { owner }));

test.for(BACKENDS)(
  "only someone else with the scope answers, and is named (%s)",
  async (backend) => {
    const ledger = await startWithPeople({ pay }, { backend });
    const id = await ask(ledger);
    for (const [token, why] of [
      [ANN, /your own/],
      [`${ANN},${ADMIN}`, /your own/],
      [`olga,${ADMIN}`, /has the scope finance/],
      ["carl,legal", /No question of that name waits/],
      ["dora", /needs a key with the scope/],
    ]) {
      expect(await answer(ledger, token, id)).toMatchObject(refusal(403, why));
      expect((await inbox(ledger, token)) ?? []).toEqual([]);
    }
    expect(await inbox(ledger, BOB)).toMatchObject([
      { taskId: id, name: "ok", tool: "pay", owner: "ann", approvers: "finance", message: "Pay?" },
    ]);
    expect(await answer(ledger, BOB, id, { content: { ok: 1 } })).toMatchObject(refusal(400, /ok/));
    expect(await answer(ledger, BOB, id)).toEqual([200, { id, name: "ok", by: "bob" }]);
    expect(await replyOf(ledger, id)).toEqual({ ...YES, by: "bob" });
    expect((await ledger.history(id)).filter(({ event }) => event === "answered")).toMatchObject([
      { actor: "operator:bob" },
    ]);
    expect(await inbox(ledger, BOB)).toEqual([]);
  },
);

test("an approver reaches nothing else, and cannot tell which tasks exist", async () => {
  const plain = async (ctx) => json(await ctx.elicit("ok", question));
  const ledger = await startWithPeople({ pay, plain });
  const [id, other] = [await ask(ledger), await ask(ledger, "plain")];
  for (const path of ["/tasks", `/tasks/${id}`]) expect((await ledger.api(BOB, path))[0]).toBe(403);
  for (const action of ["cancel", "retry", "send", "signal", "complete", "fail"])
    expect((await ledger.api(BOB, `/tasks/${id}/${action}`, {}))[0]).toBe(403);
  expect(JSON.stringify(await inbox(ledger, BOB))).not.toMatch(new RegExp(`hush|${other}`));
  const unknown = await answer(ledger, BOB, crypto.randomUUID());
  expect(unknown[0]).toBe(403);
  expect(await answer(ledger, BOB, other)).toEqual(unknown);
  expect(await answer(ledger, BOB, "no-id", { name: "\0" })).toEqual(unknown);

  expect((await answer(ledger, `olga,${ADMIN}`, other))[1]).toMatchObject({ tool: "plain" });
  expect((await replyOf(ledger, other)).by).toBe("olga");
});

describe.for(GENERATIONS)("the owner's client on %s", (generation) => {
  test("is told what the task waits for, is not asked, and cannot answer", async () => {
    const ledger = await startWithPeople({ pay });
    const asked = [];
    const onQuestion = (params) => asked.push(params) && YES;
    const client = await CLIENTS[generation](ledger.url, { headers: bearer(ANN), onQuestion });
    const taskId = await asking(ledger, await client.start("pay"));
    const result = client.result(taskId);
    expect(await client.get(taskId)).toMatchObject({
      status: "working",
      statusMessage: `Waiting for approval by someone else with the scope finance: Pay? | See ${ledger.url}/tasks/${taskId}`,
    });

    await wire2026(ledger.url, bearer(ANN)).request("tasks/update", {
      taskId,
      inputResponses: { ok: YES },
    });
    await ledger.signal(taskId, "ok", YES);
    await answer(ledger, BOB, taskId, { action: "decline" });
    expect((await result).structuredContent).toEqual({ action: "decline", by: "bob" });
    expect(asked).toEqual([]);
  });
});

test("a client without tasks gets a receipt that says what the task waits for", async () => {
  const ledger = await startWithPeople(
    { pay: { handler: pay, taskSupport: "optional" } },
    { callWait: 100 },
  );
  const client = await sdkClient(ledger.url, { headers: bearer(ANN), onQuestion: () => YES });
  const { taskId } = (await client.callTool({ name: "pay" })).structuredContent;
  await asking(ledger, taskId);
  const { content } = await client.callTool({ name: "task_wait", arguments: { taskId } });
  expect(content[0].text).toContain("Waiting for approval by someone else");
});

test("of answers at once, one wins and the others are told who did", async () => {
  const ledger = await startWithPeople({ pay });
  const names = ["bob", "cat", "dan", "eve"];
  for (const id of await Promise.all(names.map(() => ask(ledger)))) {
    const replies = await Promise.all(names.map((name) => answer(ledger, `${name},finance`, id)));
    const { by } = await replyOf(ledger, id);
    expect(replies).toMatchObject(
      names.map((name) => (name === by ? [200, { by }] : refusal(409, `^${by} has already`))),
    );
    expect((await ledger.events(id)).filter((event) => event === "answered")).toHaveLength(1);
  }
});

test("an approval that times out, is cancelled or loses a race leaves the inbox", async () => {
  const ledger = await startWithPeople({
    pay,
    brief: async (ctx) => json(await ctx.elicit("ok", { ...approval, timeoutMs: 20 })),
    async raced(ctx) {
      await ctx.race({ ok: ctx.elicit("ok", approval), stop: ctx.waitFor("stop") });
      await ctx.waitFor("end");
    },
  });
  const [cancelled, raced] = [await ask(ledger), await ask(ledger, "raced")];
  const late = await ledger.submit("brief");
  expect(await replyOf(ledger, late)).toEqual({ action: "timeout" });
  await ledger.cancel(cancelled);
  await ledger.signal(raced, "stop");
  await expect.poll(async () => (await ledger.get(raced)).statusMessage).toContain('"end"');
  expect(await inbox(ledger, BOB)).toEqual([]);
  expect(await answer(ledger, BOB, late)).toMatchObject(refusal(409, /timed out/));
  expect(await answer(ledger, BOB, cancelled)).toMatchObject(refusal(409, /already cancelled/));
  expect(await answer(ledger, BOB, raced)).toMatchObject(refusal(409, /no longer asks/));
  expect(await answer(ledger, "carl,legal", raced)).toMatchObject(refusal(403, /No question/));
});

test("a child's approval shows on the root, and is answered on either", async () => {
  const ledger = await startWithPeople({
    pay,
    middle: (ctx) => ctx.call("pay", "pay"),
    async root(ctx) {
      const results = await ctx.map("all", "middle", [{}, {}]);
      return json({ by: results.map((result) => result.structuredContent.by).sort() });
    },
  });
  const id = await ask(ledger, "root");
  await expect.poll(() => inbox(ledger, BOB)).toHaveLength(2);
  expect(await ledger.get(id)).toMatchObject({ status: "working", questions: [] });
  const [first, second] = (await ledger.api(BOB, `/approvals?task=${id}`))[1].approvals;
  expect(first).toMatchObject({ rootId: id, tool: "pay", owner: "ann" });
  expect((await ledger.api(BOB, "/approvals?limit=1"))[1]).toEqual({
    approvals: [first],
    more: true,
  });

  const name = `${second.taskId}/ok`;
  const inputResponses = { [name]: YES };
  await wire2026(ledger.url, bearer(ANN)).request("tasks/update", { taskId: id, inputResponses });
  expect(await answer(ledger, ANN, id, { name })).toMatchObject(refusal(403, /your own/));
  expect(await answer(ledger, ANN, first.taskId)).toMatchObject(refusal(403, /your own/));
  expect((await answer(ledger, BOB, first.taskId))[0]).toBe(200);
  expect((await answer(ledger, "cat,finance", id, { name }))[0]).toBe(200);
  expect(await replyOf(ledger, id)).toEqual({ by: ["bob", "cat"] });
});

test("the owner's question beside an approval is the only one that the owner gets", async () => {
  const both = async (ctx) => {
    const replies = await Promise.all([ctx.elicit("ok", approval), ctx.elicit("mine", question)]);
    return json({ by: replies.map(({ by }) => by) });
  };
  const ledger = await startWithPeople({ both });
  const taskId = await ask(ledger, "both");
  const wire = wire2026(ledger.url, bearer(ANN));
  const { result } = await wire.request("tasks/get", { taskId });
  expect([result.status, Object.keys(result.inputRequests)]).toEqual(["input_required", ["mine"]]);
  await wire.request("tasks/update", { taskId, inputResponses: { ok: YES, mine: YES } });
  expect((await ledger.get(taskId)).status).toBe("working");
  await answer(ledger, BOB, taskId);
  expect(await replyOf(ledger, taskId)).toEqual({ by: ["bob", "ann"] });
});

test("an answer to askFirst is no approval, and askFirst does not put one to the owner", async () => {
  const ledger = await startWithPeople({
    upFront: { handler: pay, askFirst: () => ({ ok: question }) },
    marked: { handler: pay, askFirst: () => ({ ok: approval }) },
  });
  const capabilities = { ...TASKS_EXTENSION, elicitation: { form: {} } };
  const wire = wire2026(ledger.url, bearer(ANN), capabilities);
  for (const call of [{ name: "upFront", inputResponses: { ok: YES } }, { name: "marked" }]) {
    const { taskId } = (await wire.request("tools/call", call)).result;
    await answer(ledger, BOB, await asking(ledger, taskId), { action: "decline" });
    expect(await replyOf(ledger, taskId)).toEqual({ action: "decline", by: "bob" });
  }
});

test("a resume keeps an approval, asks an open one again, and takes no other answer for one", async () => {
  let [request, broken] = [question, true];
  const ledger = await startWithPeople({
    async pay(ctx) {
      const reply = await ctx.elicit("ok", request);
      return broken ? fail(new NonRetryableError("broken")) : json(reply);
    },
  });
  const resume = async (id) => {
    await ledger.wait(id);
    return ledger.retry(id, { resume: true });
  };
  const first = await ask(ledger);
  await wire2026(ledger.url, bearer(ANN)).request("tasks/update", {
    taskId: first,
    inputResponses: { ok: YES },
  });
  await ledger.wait(first);

  request = approval;
  const second = await asking(ledger, await resume(first));
  await ledger.cancel(second);
  const third = await asking(ledger, await resume(second));
  const [{ taskId, name }, ...others] = await inbox(ledger, BOB);
  expect([taskId, others]).toEqual([third, []]);
  await answer(ledger, BOB, third, { name });
  await ledger.wait(third);

  broken = false;
  expect(await replyOf(ledger, await resume(third))).toEqual({ ...YES, by: "bob" });
  await asking(ledger, await ledger.retry(third));
});

test("an answer that fails a refinement is asked of the approvers again", async () => {
  const schema = question.schema.refine(({ ok }) => ok, "say yes");
  const ledger = await startWithPeople({
    pay: async (ctx) => json(await ctx.elicit("ok", { ...approval, schema })),
  });
  const id = await ask(ledger);
  await answer(ledger, BOB, id, { content: { ok: false } });
  await expect.poll(() => inbox(ledger, BOB)).toMatchObject([{ name: "ok#2" }]);
  expect((await answer(ledger, ANN, id, { name: "ok#2" }))[0]).toBe(403);
});

test("the library's host answers any approval, and can say for whom", async () => {
  const ledger = await startWithPeople({ pay });
  for (const [options, by, actor] of [
    [undefined, "library", "library"],
    [{ by: "bob" }, "bob", "library:bob"],
  ]) {
    const id = await ask(ledger);
    expect(await ledger.answer(id, "ok", YES, options)).toBe(true);
    expect(await ledger.answer(id, "ok", YES)).toBe(false);
    expect((await replyOf(ledger, id)).by).toBe(by);
    expect(await ledger.history(id)).toContainEqual(
      expect.objectContaining({ event: "answered", actor }),
    );
  }
});

describe("with authentication off", () => {
  test("anyone on loopback answers through the API, though not over MCP", async () => {
    const ledger = await startWithPeople({ pay }, { verifyToken: undefined });
    const taskId = await ask(ledger, "pay", "local");
    await wire2026(ledger.url).request("tasks/update", { taskId, inputResponses: { ok: YES } });
    expect(await inbox(ledger, null)).toMatchObject([{ taskId }]);
    const page = await (await fetch(`${ledger.url}/console/approvals`)).text();
    expect(page).toContain("Authentication is off, so anyone on this machine can answer");
    expect((await answer(ledger, null, taskId))[0]).toBe(200);
    expect((await replyOf(ledger, taskId)).by).toBe("local");
  });

  test("nobody does when the server is set up for a network address", async () => {
    const options = { verifyToken: undefined, host: "0.0.0.0", auth: "none" };
    const ledger = await startWithPeople({ pay }, options);
    const id = await ask(ledger);
    expect(await answer(ledger, null, id)).toMatchObject(refusal(403, /authentication is off/));
  });
});

describeOnPostgres("in psql", () => {
  test("the view approvals lists what waits, and for whom", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const id = await ask(await startHandlers({ pay }, { databaseUrl }));
    expect(await sql`select * from taskledger.approvals`).toMatchObject([
      { task_id: id, approvers: "finance", message: "Pay?", owner: "ann", tool: "pay" },
    ]);
  });
});
