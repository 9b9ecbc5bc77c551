import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { generateText, stepCountIs } from "ai";
import { z } from "taskledger";
import { durable } from "taskledger/ai";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { fail, startHandlers } from "../support/handlers.js";
import { reaches, startLedger } from "../support/ledger.js";
import { reference, serversFile, startGateway } from "../support/servers.js";
import { inKit, mock, say, task, toolOutputs, use } from "./models.js";

const agentWith = (model, ledgerTools) => async (ctx) => {
  const agent = await durable(ctx, "agent", { model, ledgerTools });
  return (await generateText({ ...agent, prompt: "Go", stopWhen: stepCountIs(10) })).text;
};
const namesIn = ({ tools }) => tools.map(({ name }) => name);

test("the model is offered the tasks within its scopes, and the same ones after a deploy", async () => {
  const input = z.object({ order: z.string().describe("Its number") });
  const tools = [
    task("refund", (ctx) => ctx.sleep("bank", 1000).then(() => "Refunded"), {
      description: "Pays an order back",
      input,
    }),
    task("mine", () => "", { requiredScopes: ["orders"] }),
    task("payroll", () => "", { requiredScopes: ["hr"] }),
  ];
  const model = mock([[use("refund", { order: "7" })], [say("Done")]]);
  const run = await inKit(agentWith(model, ["*", "payroll"]), { tools, scopes: ["orders"] });
  await run.deploy(task("newer", () => ""));
  await run.advance(1000);
  expect(await run.text()).toBe("Done");
  expect(model.asked.map(namesIn)).toEqual([
    ["mine", "refund"],
    ["mine", "refund"],
  ]);
  expect(model.asked[1].tools[1]).toMatchObject({
    description: "Pays an order back",
    inputSchema: {
      properties: { order: { type: "string", description: "Its number" } },
      required: ["order"],
    },
  });
});

test("bad arguments, an error result and a failure each reach the model as an error", async () => {
  const tools = [
    task("strict", () => "", { input: z.object({ n: z.number() }) }),
    task("refuses", () => ({ isError: true, content: [say("Out of stock")] })),
    task("throws", () => fail("The bank is down"), { retry: { maxAttempts: 1 } }),
  ];
  const model = mock([
    [use("strict", { n: "one" }), use("refuses"), use("throws")],
    [say("Sorry")],
  ]);
  const run = await inKit(agentWith(model, tools), { tools });
  expect(await run.text()).toBe("Sorry");
  expect(toolOutputs(model.asked[1])).toEqual(
    [/Invalid arguments for strict/, /Out of stock/, /The bank is down/].map((text) => ({
      type: "error-text",
      value: expect.stringMatching(text),
    })),
  );
});

describeOnPostgres("with other processes", () => {
  test("another worker's server gives its tools, and the agent holds no worker while one waits for its approver", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const folder = tempFolder();
    const path = join(folder, "note.txt");
    const rules = {
      write_file: { approvers: "editor" },
      read_file: { internal: true },
      move_file: { hide: true },
    };
    const fs = { ...reference("filesystem", folder), taskledger: { prefix: "fs_", tools: rules } };
    const gateway = await startGateway({ fs }, ["fs_write_file"], { databaseUrl });
    // It was served once, and is no longer.
    await (await startHandlers({ fs_gone: () => "" }, { databaseUrl })).close();

    const model = mock([[use("fs_write_file", { path, content: "Hello" })], [say("Written")]]);
    const ledger = await startHandlers({ agent: agentWith(model, ["fs_*"]) }, { databaseUrl });
    const id = await ledger.submit("agent");
    await reaches(ledger, id, {
      worker: null,
      statusMessage: expect.stringMatching(/approval|child/),
    });
    const child = async () => (await ledger.list({ tool: "fs_write_file" })).tasks[0];
    await expect
      .poll(child)
      .toMatchObject({ worker: null, statusMessage: expect.stringMatching(/approval/) });
    expect(existsSync(path)).toBe(false);
    await fetch(`${gateway.url}/api/tasks/${(await child()).id}/answer`, {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: JSON.stringify({ name: "approval", content: {} }),
    });
    expect(await ledger.text(id)).toBe("Written");
    expect(readFileSync(path, "utf8")).toBe("Hello");
    expect(
      namesIn(model.asked[0]).filter((name) => /(write|read|move)_file|gone/.test(name)),
    ).toEqual(["fs_write_file"]);
  });

  test("an agent waits for a server that has not listed its tools", async () => {
    const folder = tempFolder();
    const { command, args } = reference("filesystem", folder);
    // The server exits until the folder "ready" exists.
    const fs = { command, args: [args[0], join(folder, "ready")], taskledger: { prefix: "fs_" } };
    const model = mock([[say("Done")]]);
    const tools = [task("agent", agentWith(model, ["*"])), task("own", () => "")];
    const ledger = await startLedger({ tools, servers: serversFile({ fs }), logLevel: "silent" });
    const id = await ledger.submit("agent");
    await reaches(ledger, id, {
      statusMessage: expect.stringMatching(/"fs" has not listed its tools/),
    });
    mkdirSync(join(folder, "ready"));
    expect((await ledger.wait(id)).status).toBe("completed");
    expect(namesIn(model.asked[0])).toEqual(expect.arrayContaining(["own", "fs_write_file"]));
  });
});
