import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { defineTask } from "taskledger";
import { describe, expect, test } from "vitest";
import { CLIENTS, GENERATIONS, sdkClient } from "../support/clients.js";
import { tempFolder } from "../support/files.js";
import { startIssuer } from "../support/issuer.js";
import { startLedger } from "../support/ledger.js";
import { cli, serve, storageEnv } from "../support/processes.js";
import { bearer, wire2025, wire2026 } from "../support/wire.js";

const TOOLS = {
  "tools/hand-off.ts": `
    import { writeFileSync } from "node:fs";
    import { z } from "zod";
    export const schema = { now: z.boolean().default(false) };
    export const metadata = { name: "hand_off", taskSupport: "required" };
    export default function ({ now }, { task }) {
      if (now) return 7;
      writeFileSync(process.env.WORK + "/handed-off", task.taskId);
    }`,
  "tools/ordinary.ts": `
    export const metadata = { name: "ordinary" };
    export default (_, extra) => "task: " + extra.task;`,
  "tools/mirror.ts": `
    import { existsSync, readFileSync } from "node:fs";
    import { defineTask, z } from "taskledger";
    const file = (job) => process.env.WORK + "/" + job;
    export default defineTask({
      name: "mirror",
      input: z.object({ job: z.string() }),
      taskHandler: {
        createTask: async (_, ctx) => ({ task: await ctx.taskStore.createTask({ ttl: 600000, pollInterval: 100 }) }),
        getTask: ({ job }) => existsSync(file(job)) ? { status: "completed" } : { status: "working", statusMessage: job + " runs" },
        getTaskResult: ({ job }, ctx) => readFileSync(file(job), "utf8") + " " + ctx.taskId,
      },
    });`,
};

const FILE_STORE = `
  import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
  import { createTaskStore } from "taskledger/adapters";
  const file = (id) => process.env.WORK + "/records/" + id;
  const get = (id) => existsSync(file(id)) ? JSON.parse(readFileSync(file(id), "utf8")) : undefined;
  export default createTaskStore({
    get,
    set: (id, record) => writeFileSync(file(id), JSON.stringify(record)),
    delete: (id) => rmSync(file(id)),
    list: () => readdirSync(file("")).filter((name) => name !== ".keep").map(get),
  }, { pollIntervalMs: 100 });`;
const WITH_STORE = { ...TOOLS, "task-store.ts": FILE_STORE, "records/.keep": "" };

describe.each(GENERATIONS)("through the official %s client, across a kill -9", (generation) => {
  test.each([
    ["the ledger", TOOLS],
    ["a task-store.ts", WITH_STORE],
  ])("both styles work with their records in %s", async (_, files) => {
    const WORK = tempFolder(files);
    const env = { WORK, ...(files === TOOLS && (await storageEnv())) };
    const first = await serve(join(WORK, "tools"), env, "--lease", "1s");
    const before = await CLIENTS[generation](first.url);
    expect(
      (await before.result(await before.start("hand_off", { now: true }))).content[0].text,
    ).toBe("7");
    expect(
      (await (await sdkClient(first.url)).callTool({ name: "ordinary" })).content[0].text,
    ).toBe("task: undefined");
    const [handedOff, mirrored, unwanted] = [
      await before.start("hand_off"),
      await before.start("mirror", { job: "render" }),
      await before.start("mirror", { job: "other" }),
    ];
    await expect.poll(() => existsSync(join(WORK, "handed-off"))).toBe(true);
    expect(readFileSync(join(WORK, "handed-off"), "utf8")).toBe(handedOff);
    await first.kill();

    const { url } = await serve(join(WORK, "tools"), env);
    const after = await CLIENTS[generation](url);
    expect(await after.get(mirrored)).toMatchObject({
      status: "working",
      statusMessage: "render runs",
    });
    await after.cancel(unwanted);
    expect((await after.get(unwanted)).status).toBe("cancelled");
    expect((await after.get(handedOff)).status).toBe("working");

    const results = Promise.all([after.result(mirrored), after.result(handedOff)]);
    writeFileSync(join(WORK, "render"), "rendered");
    if (files === TOOLS) {
      await fetch(`${url}/api/tasks/${handedOff}/complete`, {
        method: "POST",
        headers: { "content-type": "application/json" },
        body: '{"result": "outside"}',
      });
    } else {
      const file = join(WORK, "records", handedOff);
      const result = { content: [{ type: "text", text: "outside" }] };
      writeFileSync(
        `${WORK}/draft`,
        JSON.stringify({ ...JSON.parse(readFileSync(file)), status: "completed", result }),
      );
      renameSync(`${WORK}/draft`, file);
    }
    expect((await results).map(({ content }) => content[0].text)).toEqual([
      `rendered ${mirrored}`,
      "outside",
    ]);
  });
});

test("a result that comes before the hand-off returns is kept, and an abandoned task fails at its deadline", async () => {
  const ledger = await startLedger({
    tools: [
      {
        metadata: { name: "quick", taskSupport: "required" },
        default: async (_, { task }) => void (await ledger.complete(task.taskId, "early")),
      },
      { metadata: { name: "lost", taskSupport: "required", deadlineMs: 300 }, default() {} },
    ],
  });
  expect((await ledger.wait(await ledger.submit("quick"))).result.content[0].text).toBe("early");
  expect((await ledger.wait(await ledger.submit("lost"))).statusMessage).toContain("deadline");
});

test("a taskHandler's store is its caller's, and works after the request has ended", async () => {
  const stores = {};
  const own = defineTask({
    name: "own",
    taskHandler: {
      async createTask(_, { auth, taskStore }) {
        stores[auth.owner] = taskStore;
        return { task: await taskStore.createTask() };
      },
      getTask: (_, ctx) => ctx.taskStore.getTask(ctx.taskId),
      getTaskResult: (_, ctx) => ctx.taskStore.getTaskResult(ctx.taskId),
    },
  });
  const { url } = await startLedger({ tools: [own], verifyToken: (owner) => ({ owner }) });
  const [ann, bob] = await Promise.all(
    ["ann", "bob"].map((owner) => CLIENTS["2025-11-25"](url, { headers: bearer(owner) })),
  );
  const [taskId] = [await ann.start("own"), await bob.start("own")];

  await expect(stores.bob.storeTaskResult(taskId, "completed", "stolen")).rejects.toThrow(
    "not found",
  );
  await stores.ann.updateTaskStatus(taskId, "working", "Halfway");
  expect((await stores.ann.listTasks()).tasks).toMatchObject([
    { taskId, statusMessage: "Halfway" },
  ]);
  await stores.ann.storeTaskResult(taskId, "completed", 3);
  expect((await ann.result(taskId)).content[0].text).toBe("3");
});

test("a getTask that reports nonsense is an internal error, so that clients keep the task", async () => {
  const taskHandler = {
    createTask: async (_, ctx) => ({ task: await ctx.taskStore.createTask() }),
    getTask: () => ({ status: "running" }),
    getTaskResult: () => "",
  };
  const wire = wire2026(
    (await startLedger({ tools: [defineTask({ name: "odd", taskHandler })] })).url,
  );
  const { taskId } = (await wire.request("tools/call", { name: "odd" })).result;
  expect((await wire.request("tasks/get", { taskId })).error).toEqual({
    code: -32603,
    message: expect.stringContaining("status is one of"),
  });
});

describe("a task-store.ts", () => {
  test("gets a clamped TTL, and a function that outlasts a shutdown fails its task", async () => {
    const stuck =
      'export const metadata = { name: "stuck", taskSupport: "required" }; export default () => new Promise(() => {});';
    const WORK = tempFolder({ ...WITH_STORE, "tools/stuck.ts": stuck });
    const server = await serve(join(WORK, "tools"), { WORK, TASKLEDGER_SHUTDOWN_GRACE: "0" });
    const { task } = (
      await wire2025(server.url).request("tools/call", { name: "stuck", task: { ttl: 1e15 } })
    ).result;
    await server.kill("SIGTERM");
    expect(JSON.parse(readFileSync(join(WORK, "records", task.taskId)))).toMatchObject({
      ttl: 24 * 86_400_000,
      status: "failed",
    });
  });

  test("may be the SDK's own store, and keeps owners apart", async () => {
    const sdk = createRequire(import.meta.url).resolve(
      "@modelcontextprotocol/sdk/experimental/tasks/stores/in-memory.js",
    );
    const store = `import { InMemoryTaskStore } from ${JSON.stringify(sdk)}; export default new InMemoryTaskStore();`;
    const WORK = tempFolder({ ...TOOLS, "task-store.ts": store });
    const issuer = await startIssuer();
    const { url } = await serve(join(WORK, "tools"), { WORK, ...oauthEnv(issuer) });
    const [ann, bob] = await Promise.all(
      ["ann", "bob"].map(async (sub) => wire2026(url, bearer(await issuer.sign({ sub })))),
    );
    const { taskId } = (
      await ann.request("tools/call", { name: "mirror", arguments: { job: "a" } })
    ).result;
    expect((await ann.request("tasks/get", { taskId })).result.statusMessage).toBe("a runs");
    for (const method of ["tasks/get", "tasks/cancel"])
      expect((await bob.request(method, { taskId })).error.code).toBe(-32602);
  });

  test("stops the start when it cannot do what is asked of it", async () => {
    const handler = `import { defineTask } from "taskledger"; export default defineTask({ name: "queued", handler() {} });`;
    const blind = `${FILE_STORE.replace("export default", "const store =")} export default { ...store, getTask: (id) => store.getTask(id) };`;
    for (const [args, files, cause, env] of [
      [["worker"], {}, "A worker needs the queue"],
      [["serve"], { "tools/queued.ts": handler }, "queued has a handler"],
      [["serve"], { "task-store.ts": "export default {}" }, "not a task store"],
      [["serve", "--auth", "required"], {}, "keeps no API keys"],
      [["serve"], { "task-store.ts": blind }, "each other's work", oauthEnv(await startIssuer())],
    ]) {
      const cwd = tempFolder({ ...WITH_STORE, ...files });
      const ended = await cli(args, { cwd, env: { WORK: cwd, PORT: "0", ...env } });
      expect(ended).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
    }
  });
});

function oauthEnv({ settings }) {
  return {
    TASKLEDGER_OAUTH_ISSUER: settings.oauthIssuer,
    TASKLEDGER_OAUTH_AUDIENCE: settings.oauthAudience,
    TASKLEDGER_OAUTH_JWKS_URL: settings.oauthJwksUrl,
  };
}
