import { join } from "node:path";
import { createTaskStore, drizzleExtensionStore, drizzleTaskAdapter } from "taskledger/adapters";
import { expect, test } from "vitest";
import { CLIENTS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { connectDrizzle } from "../support/drizzle.js";
import { serve, spawnProgram } from "../support/processes.js";
import { ROOT, started } from "../support/spawn.js";

function example(path, DATABASE_URL, stopSignal) {
  return spawnProgram([join(ROOT, "node_modules/.bin/jiti"), join(ROOT, "examples", path)], {
    env: { DATABASE_URL, PORT: "0" },
    stopSignal,
  });
}

async function listening(handle) {
  const [, url] = await handle.printed(/Listening on (\S+)\/mcp/);
  return Object.assign(handle, { url });
}

describeOnPostgres("the examples", () => {
  test("execute-elsewhere runs its server and its worker from one command", async () => {
    const { url } = await freshDatabase();
    const both = await started(example("execute-elsewhere/start.ts", url, "SIGTERM"));
    const client = await CLIENTS["2025-11-25"](both.url);
    const result = await client.result(await client.start("long_job", { upTo: 1000 }));
    expect(result.content[0].text).toBe("There are 168 primes up to 1000");
  });

  test("its worker alone finishes a task while no server runs", async () => {
    const { url, sql } = await freshDatabase();
    const server = await serve(join(ROOT, "examples/execute-elsewhere/tools"), {
      DATABASE_URL: url,
    });
    await (await CLIENTS["2026-07-28"](server.url)).start("long_job", { upTo: 10 });
    const overview = () => sql`select status, phase from taskledger.task_overview`;
    await expect.poll(overview).toMatchObject([{ phase: "waiting for an outside worker" }]);
    await server.kill();

    example("execute-elsewhere/worker.ts", url);
    await expect.poll(overview).toMatchObject([{ status: "completed" }]);
  });

  test.each([
    [
      "sdk1",
      "2025-11-25",
      (db, id) => createTaskStore(drizzleTaskAdapter(db)).storeTaskResult(id, "completed", "Hello"),
    ],
    ["sdk2", "2026-07-28", (db, id) => drizzleExtensionStore(db).complete(id, "Hello")],
  ])("a stock %s server keeps a task through a kill -9", async (name, generation, finish) => {
    const { url, sql } = await freshDatabase();
    const first = await listening(example(`stock-servers/${name}.ts`, url));
    const id = await (await CLIENTS[generation](first.url)).start("transcribe", {
      recording: "a.wav",
    });
    await first.kill();
    await finish(connectDrizzle(url), id);

    const second = await listening(example(`stock-servers/${name}.ts`, url));
    expect((await (await CLIENTS[generation](second.url)).result(id)).content[0].text).toBe(
      "Hello",
    );
    expect(
      (await sql`select event from taskledger.history(${id})`).map(({ event }) => event),
    ).toEqual(["created", "completed"]);
  });

  test("mounted in an application, the ledger serves under its prefix and leaves the rest alone", async () => {
    const { url } = await listening(example("mounted/app.ts", (await freshDatabase()).url));
    const { origin } = new URL(url);
    const foreign = { headers: { origin: "https://other.example" } };
    expect(await (await fetch(origin, foreign)).text()).toBe("The application's own page");

    const { taskId } = await (
      await fetch(`${origin}/checksums`, { method: "POST", body: "abc" })
    ).json();
    const result = await (await CLIENTS["2025-11-25"](url)).result(taskId);
    expect(result.content[0].text).toMatch(/^ba7816bf/);
    expect(await (await fetch(`${url}/console/tasks`)).text()).toContain(
      `href="/tasks/console/tasks/${taskId}"`,
    );
  });
});
