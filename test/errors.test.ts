import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { messageWithCauses } from "../dist/errors.js";
import { tempFolder } from "./support/files.js";
import { serve, storageEnv } from "./support/processes.js";
import { wire2026 } from "./support/wire.js";

const caused = (message, cause) => new Error(message, { cause });

test.each([
  [caused("a", caused("b", "c")), "a: b: c"],
  [caused("fetch failed", new AggregateError([Error("v6"), Error("v4")])), "fetch failed: v6; v4"],
  [caused("Cannot save: disk full", Error("disk full")), "Cannot save: disk full"],
  [caused("Cannot save: a", caused("a", Error("b"))), "Cannot save: a: b"],
  [caused("refused", { headers: { authorization: "secret" } }), "refused"],
  [caused("a", Object.assign(Error("b"), { password: "secret" })), "a: b"],
  [caused("a", Error("no postgres://ann:se@cret@db/x")), "a: no postgres://***@db/x"],
  [new TypeError(), "TypeError was thrown with no message"],
  ["words", "words"],
])("the causes of %s read as %j", (thrown, expected) => {
  expect(messageWithCauses(thrown)).toBe(expected);
});

test("a chain that loops, never ends or throws still gives a short message", () => {
  const loop = caused("a", Error("b"));
  loop.cause.cause = loop;
  expect(messageWithCauses(loop)).toBe("a: b");

  const endless = (n) => ({
    message: `${n}`.padEnd(50_000, "x"),
    get cause() {
      return endless(n + 1);
    },
  });
  expect(messageWithCauses(endless(0)).length).toBeLessThan(10_000);

  const trapped = Object.defineProperty(Error("a"), "cause", { get: () => JSON.parse("") });
  expect(messageWithCauses(trapped)).toBe("a");
});

test("the log says why a fetch failed in any kind of tool, and its caller hears only that it did", async () => {
  const rude = createServer((socket) => socket.once("data", () => socket.end())).listen(
    0,
    "127.0.0.1",
  );
  onTestFinished(() => rude.close());
  await once(rude, "listening");
  const folder = tempFolder();
  const target = `http://127.0.0.1:${rude.address().port}`;
  writeFileSync(
    join(folder, "tools.ts"),
    `import { defineTask, defineTool } from "taskledger";
    const get = () => fetch("${target}");
    export const inline = defineTool({ name: "inline", handler: get });
    export const queued = defineTask({ name: "queued", retry: { maxAttempts: 1 }, handler: get });
    export const asking = defineTask({ name: "asking", askFirst: get, handler: () => "" });
    export const external = defineTask({
      name: "external",
      taskHandler: { createTask: get, getTask: get, getTaskResult: get },
    });`,
  );
  const server = await serve(folder, await storageEnv());
  for (const name of ["inline", "queued", "asking", "external"]) {
    const reply = JSON.stringify(await wire2026(server.url).request("tools/call", { name }));
    expect(reply).toContain(name === "queued" ? "taskId" : 'fetch failed"');
    // On Node 24 only the cause may have a stack.
    await expect
      .poll(() => server.logs().find(({ tool, err }) => tool === name && err)?.err)
      .toMatch(
        /^\w+: (external failed: )?fetch failed: other side closed\n(Caused by.*\n)? {4}at /,
      );
  }
});
