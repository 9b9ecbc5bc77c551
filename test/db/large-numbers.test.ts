import { defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { startLedger } from "../support/ledger.js";
import { wire2025 } from "../support/wire.js";

const echo = defineTask({
  name: "echo",
  taskSupport: "optional",
  input: { id: z.unknown() },
  handler: ({ id }) => String(id),
});

test("an integer past 2^53 is rounded, a string keeps it, and a BigInt is refused", async () => {
  const ledger = await startLedger({ tools: [echo] });
  async function through(json) {
    const call = { name: "echo", arguments: { id: "ID" } };
    const { headers, body } = wire2025(ledger.url).frame("tools/call", call);
    const init = { method: "POST", headers, body: body.replace('"ID"', json) };
    return /"text":"(\d+)"/.exec(await (await fetch(`${ledger.url}/mcp`, init)).text())[1];
  }
  expect(await through("9007199254740991")).toBe("9007199254740991");
  expect(await through("9007199254740993")).toBe("9007199254740992");
  expect(await through('"9007199254740993"')).toBe("9007199254740993");
  await expect(ledger.submit("echo", { id: 9007199254740993n })).rejects.toThrow("BigInt");
});
