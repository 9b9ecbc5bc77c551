import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { CLIENTS } from "../support/clients.js";
import { tempFolder } from "../support/files.js";
import { cli, serve } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";

const TOOL = `
import { defineTask } from "taskledger";
export default defineTask({ name: "greet", handler: () => "hello" });`;

test("the embedded database refuses a second process, and keeps its tasks through a kill -9", async () => {
  const tools = tempFolder({ "greet.ts": TOOL });
  // Longer than the path of a socket may be.
  const env = { TASKLEDGER_DATA_DIR: join(tempFolder(), "x".repeat(120)) };
  const first = await serve(tools, env, "--no-worker");
  expect(first.stdout).toContain("For one process, and for trying things out");
  const id = await (await CLIENTS["2025-11-25"](first.url)).start("greet");

  const rival = await cli(["migrate"], { env });
  expect(rival).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^taskledger: Another process is using .*\n$/),
  });

  await first.kill();
  const second = await serve(tools, env);
  expect((await (await CLIENTS["2025-11-25"](second.url)).result(id)).content[0].text).toBe(
    "hello",
  );
  expect(await second.kill("SIGTERM")).toBe(0);
});

test("the embedded database starts after a kill -9 in the middle of its first start", async () => {
  const dataDir = tempFolder();
  const killed = spawn(process.execPath, [join(ROOT, "dist/cli/main.js"), "migrate"], {
    env: { TASKLEDGER_DATA_DIR: dataDir },
  });
  onTestFinished(() => void killed.kill("SIGKILL"));
  await expect.poll(() => existsSync(join(dataDir, "data/base")), { interval: 1 }).toBe(true);
  killed.kill("SIGKILL");
  await once(killed, "exit");

  expect(await cli(["migrate"], { env: { TASKLEDGER_DATA_DIR: dataDir } })).toMatchObject({
    code: 0,
  });
});
