import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { CLIENTS, GENERATIONS, sdkClient } from "../support/clients.js";
import { tempFolder } from "../support/files.js";
import { cli, serve, storageEnv } from "../support/processes.js";
import { ROOT } from "../support/spawn.js";

const official = (generation) => ({
  start: async (url) => (await CLIENTS[generation](url)).start("publish_report"),
  async approve(url, id) {
    const onQuestion = () => ({ action: "accept", content: { confirm: true } });
    return (await CLIENTS[generation](url, { onQuestion })).result(id);
  },
});

const withoutTasks = {
  start: async (url) =>
    (await (await sdkClient(url)).callTool({ name: "publish_report" })).structuredContent.taskId,
  async approve(url, taskId) {
    await cli(["answer", taskId, '{"confirm": true}', "--url", url]);
    return (await sdkClient(url)).callTool({ name: "task_wait", arguments: { taskId } });
  },
};

test.each([
  ...GENERATIONS.map((generation) => [`the ${generation} client`, official(generation)]),
  ["a client without tasks", withoutTasks],
])("a report started by %s waits through a kill -9, and no step runs twice", async (_, client) => {
  const env = { ...(await storageEnv()), REPORTS_DIR: tempFolder() };
  const show = async ({ url }, id) => (await fetch(`${url}/api/tasks/${id}`)).json();
  const first = await serve(join(ROOT, "examples/tools"), env);
  const id = await client.start(first.url);
  await expect.poll(() => show(first, id)).toMatchObject({ phase: "waiting for an answer" });
  const [{ message }] = (await show(first, id)).questions;
  await first.kill();

  const second = await serve(join(ROOT, "examples/tools"), env);
  const [, file] = (await client.approve(second.url, id)).content[0].text.split("Published ");
  const [, ...lines] = readFileSync(file, "utf8").trim().split("\n");
  expect(message).toContain(`(${lines.join(", ")})`);

  const { attempt, history } = await show(second, id);
  const saved = history.filter(({ event }) => event === "step_saved").map((event) => event.message);
  expect([attempt, saved.sort()]).toEqual([1, ["disk", "load", "memory", "publish"]]);
});
