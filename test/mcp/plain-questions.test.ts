// Questions to a client that has elicitation and no tasks.
import { setTimeout as delay } from "node:timers/promises";
import { z } from "taskledger";
import { describe, expect, test } from "vitest";
import { sdk2Client, sdkClient } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { hang } from "../support/handlers.js";
import { gate, startLedger } from "../support/ledger.js";
import { startWithPeople } from "../support/people.js";
import { probe, questionOf, startGateway } from "../support/servers.js";
import { TOOLS } from "../support/tools.js";
import { bearer, gather, session2025, wire2025, wire2026 } from "../support/wire.js";

const FORMS = { elicitation: {} };
const accept = (content) => ({ action: "accept", content });
const textOf = ({ content }) => content[0].text;

async function word(ctx, name, schema = z.string()) {
  const reply = await ctx.elicit(name, { message: `${name}?`, schema: z.object({ word: schema }) });
  return reply.content?.word ?? reply.action;
}

const HANDLERS = Object.fromEntries(
  Object.entries({
    one: (ctx) => word(ctx, "one"),
    async several(ctx) {
      const both = await Promise.all([word(ctx, "left"), word(ctx, "right")]);
      return [...both, textOf(await ctx.call("child", "one", {}))].join();
    },
    async many(ctx) {
      for (let n = 0; n < 11; n++) await word(ctx, `number-${n}`);
      return "all answered";
    },
    picky: (ctx) =>
      word(
        ctx,
        "picky",
        z.string().refine((given) => given === "please", "be polite"),
      ),
    approved: async (ctx) =>
      (await ctx.elicit("ok", { message: "Pay?", schema: z.object({}), approvers: "finance" })).by,
  }).map(([name, handler]) => [name, { taskSupport: "optional", handler }]),
);

describe.each([
  ["2025", sdkClient],
  ["2026", sdk2Client],
])("on the %s wire", (generation, connect) => {
  async function setUp(options) {
    const ledger = await startWithPeople(HANDLERS, { callWait: "10m", ...options });
    async function caller(onQuestion, token = "ann,finance") {
      const client = await connect(ledger.url, { headers: bearer(token), onQuestion });
      return Object.assign((name, args) => client.callTool({ name, arguments: args }), { client });
    }
    const roots = async () => (await ledger.list()).tasks.filter(({ parentId }) => !parentId);
    return { ledger, caller, roots };
  }

  test("a call asks its task's questions, and its children's, and gives the result", async () => {
    const { caller, roots } = await setUp();
    const asked = [];
    const call = await caller(({ message, _meta }) => {
      asked.push(_meta?.["io.modelcontextprotocol/related-task"] ?? message);
      return message === "right?" ? { action: "decline" } : accept({ word: message });
    });
    expect((await call("several")).content).toEqual([{ type: "text", text: "left?,decline,one?" }]);
    expect(asked.sort()).toEqual(["left?", "one?", "right?"]);
    expect(await roots()).toHaveLength(1);
  });

  test("an answer that the form or a refinement refuses is asked for again, with the reason", async () => {
    const { caller } = await setUp();
    const answers = [{ word: 1 }, { word: "now" }, { word: "please" }];
    const asked = [];
    const call = await caller(({ message }) => accept(answers[asked.push(message) - 1]));
    expect(textOf(await call("picky"))).toBe("please");
    expect(asked).toEqual([
      "picky?",
      expect.stringMatching(/^picky\? \(.*word: Enter text/),
      "picky? (word: be polite)",
    ]);

    const stubborn = await caller(() => accept({ word: 1 }));
    expect((await stubborn("one")).structuredContent.status).toBe("input_required");
  });

  test("a form that is dismissed, as by a client with no screen, is no answer", async () => {
    const { caller } = await setUp();
    const { taskId, status } = (await (await caller(() => ({ action: "cancel" })))("one"))
      .structuredContent;
    expect(status).toBe("input_required");
    const call = await caller(() => accept({ word: "later" }));
    expect(textOf(await call("task_wait", { taskId }))).toBe("later");
  });

  test("a question outlasts its client, comes again with task_wait, and holds that call open", async () => {
    const { caller, roots } = await setUp({ callWait: 300 });
    const shown = gate();
    const first = await caller(() => {
      shown.open();
      return hang();
    });
    // On a busy machine the receipt can come before the question.
    first("one")
      .then(() => expect.poll(async () => (await roots())[0].status).toBe("input_required"))
      .then(shown.open, () => {});
    await shown;
    await first.client.close();

    const [{ id: taskId, status }] = await roots();
    expect(status).toBe("input_required");
    const answered = gate();
    const call = await caller(async () => {
      await delay(600);
      answered.open("answered");
      return accept({ word: "late" });
    });
    const stranger = await caller(() => accept({ word: "bob's" }), "bob");
    expect((await stranger("task_wait", { taskId })).isError).toBe(true);
    // What a model adds to the arguments is no answer.
    const inputResponses = { one: accept({ word: "a model's" }) };
    const waited = call("task_wait", { taskId, inputResponses });
    expect(await Promise.race([waited, answered])).toBe("answered");
    await waited;
    await expect.poll(async () => textOf(await call("task_wait", { taskId }))).toBe("late");
  });

  test("the first answer counts, and an approval is never put to the owner", async () => {
    const { ledger, caller, roots } = await setUp();
    const asked = [];
    const call = await caller(async ({ message }) => {
      asked.push(message);
      await ledger.answer((await roots())[0].id, "one", accept({ word: "elsewhere" }));
      return accept({ word: "here" });
    });
    expect(textOf(await call("one"))).toBe("elsewhere");

    const waiting = call("approved");
    const inbox = async () => (await ledger.api("bob,finance", "/approvals"))[1].approvals;
    await expect.poll(inbox).toHaveLength(1);
    const [{ taskId }] = await inbox();
    const { statusMessage } = (await call("task_list")).structuredContent.tasks[0];
    expect(statusMessage).toContain(`Pay? | See ${ledger.url}/tasks/${taskId}`);
    await ledger.answer(taskId, "ok", accept({}), { by: "bob" });
    expect(textOf(await waiting)).toBe("bob");
    expect(asked).toEqual(["one?"]);
  });

  test("another server's question comes the same way", async () => {
    const upstream = await probe(generation === "2025" ? "2026" : "2025", "http");
    const { url } = await startGateway({ probe: upstream.entry }, ["ask"]);
    const client = await connect(url, { onQuestion: ({ message }) => accept({ word: message }) });
    expect(textOf(await client.callTool({ name: "ask", arguments: { id: "a" } }))).toBe(
      "a: Word for a?",
    );
  });

  test.runIf(generation === "2026")(
    "more rounds than the official client takes go on in task_wait",
    async () => {
      const call = await (await setUp()).caller(() => accept({ word: "yes" }));
      const { taskId } = (await call("many")).structuredContent;
      expect(textOf(await call("task_wait", { taskId }))).toBe("all answered");
    },
  );
});

test("task_wait gives a receipt while another call of its 2025 session has the form", async () => {
  const ledger = await startLedger({ tools: TOOLS, callWait: 100 });
  const taskId = await ledger.submit("ask");
  await questionOf(ledger, taskId);
  const wire = wire2025(ledger.url, await session2025(ledger.url, FORMS));
  const params = { name: "task_wait", arguments: { taskId } };
  const first = gather(await wire.send("tools/call", params));
  await expect.poll(() => first.of("elicitation/create")).toHaveLength(1);
  const { result } = await wire.request("tools/call", params);
  expect(textOf(result)).toContain(`${ledger.url}/tasks/${taskId}`);
});

describeOnPostgres("across replicas", () => {
  async function replicas() {
    const { url: databaseUrl } = await freshDatabase();
    const verifyToken = (owner) => ({ owner });
    const options = { tools: TOOLS, databaseUrl, callWait: "10m", verifyToken };
    return [await startLedger(options), await startLedger({ ...options, worker: false })];
  }

  test("a 2025 call hears of an answer, or of a client's failure to ask, on any replica", async () => {
    const [a, b] = await replicas();
    const session = await session2025(a.url, FORMS, bearer("ann"));
    async function open(params) {
      const call = gather(await wire2025(a.url, session).send("tools/call", params));
      await expect.poll(() => call.of("elicitation/create")).toHaveLength(1);
      return { ...call, id: call.of("elicitation/create")[0].id };
    }

    const first = await open({ name: "ask" });
    await wire2025(b.url, session).post({
      id: first.id,
      error: { code: -32603, message: "No UI" },
    });
    await first.ended;
    const { taskId, status } = first.messages.at(-1).result.structuredContent;
    expect(status).toBe("input_required");

    const second = await open({ name: "task_wait", arguments: { taskId } });
    await wire2025(b.url, session).post({ id: second.id, result: accept({ colour: "red" }) });
    await second.ended;
    expect(textOf(second.messages.at(-1).result)).toBe("red");

    const third = await open({ name: "ask" });
    await b.cancel((await b.list()).tasks[0].id);
    await third.ended;
    expect(third.messages.slice(1)).toMatchObject([
      { method: "notifications/cancelled", params: { requestId: third.id } },
      { result: { isError: true } },
    ]);
  });

  test("a 2026 retry goes on with its task on any replica, and only for its owner and call", async () => {
    const [a, b] = await replicas();
    const asked = await wire2026(a.url, bearer("ann"), FORMS).request("tools/call", {
      name: "ask",
    });
    const { resultType, inputRequests, requestState } = asked.result;
    expect([resultType, Object.keys(inputRequests)]).toEqual(["input_required", ["colour"]]);
    const retry = (owner, changed, capabilities = FORMS) =>
      wire2026(b.url, bearer(owner), capabilities).request("tools/call", {
        name: "ask",
        requestState,
        inputResponses: { colour: accept({ colour: owner }) },
        ...changed,
      });

    for (const { error } of [
      await retry("bob"),
      await retry("ann", { name: "echo" }),
      await retry("ann", { arguments: { message: "Another?" } }),
      await retry("ann", { requestState: requestState.slice(1) }),
    ])
      expect(error.message).toContain("Invalid requestState");
    expect((await retry("ann", { inputResponses: {} })).result.inputRequests).toEqual(
      inputRequests,
    );

    const tasks = { extensions: { "io.modelcontextprotocol/tasks": {} } };
    for (const capabilities of [FORMS, FORMS, tasks])
      expect(textOf((await retry("ann", {}, capabilities)).result)).toBe("ann");
    expect((await a.list()).tasks).toHaveLength(1);
  });
});
