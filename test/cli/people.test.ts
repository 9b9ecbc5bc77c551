import { json, z } from "taskledger";
import { expect, test } from "vitest";
import { ADMIN, startWithPeople } from "../support/people.js";
import { cli } from "../support/processes.js";

const as = (ledger, key, args, input) =>
  cli(args, { env: { TASKLEDGER_URL: ledger.url, TASKLEDGER_KEY: key }, input });

test("an approver lists a child's question and answers it, which its owner cannot", async () => {
  const request = { message: "Pay\x1b[2J?", schema: z.object({}), approvers: "finance" };
  const ledger = await startWithPeople({
    pay: async (ctx) => json(await ctx.elicit("ok", request)),
    order: (ctx) => ctx.call("pay", "pay"),
  });
  const id = await ledger.submit("order", {}, { owner: "ann" });
  await expect.poll(async () => (await ledger.get(id)).statusMessage).toContain("approval");

  const listed = await as(ledger, "bob,finance", ["approvals"]);
  expect(listed.stdout).toMatch(/pay\[0\] +asked by ann +for finance\s+ok: Pay\ufffd\[2J\?/);
  const own = await as(ledger, "ann,finance", ["answer", id, "{}"]);
  expect(own).toMatchObject({ code: 1, stderr: expect.stringContaining("the task is your own") });
  expect((await as(ledger, "bob,finance", ["answer", id], "yes\n")).code).toBe(0);
  expect((await ledger.wait(id)).result.structuredContent).toMatchObject({ by: "bob" });
});

test("send takes JSON or text, from an operator or from the owner", async () => {
  const ledger = await startWithPeople({
    chat: {
      messages: z.union([z.string(), z.object({ n: z.number() })]),
      handler: async (ctx) => json({ got: [await ctx.receive("a"), await ctx.receive("b")] }),
    },
  });
  const id = await ledger.submit("chat", {}, { owner: "ann" });
  const broken = await as(ledger, "ann", ["send", id, "{n: 1}"]);
  expect(broken).toMatchObject({ code: 1, stderr: expect.stringContaining("starts like JSON") });
  await as(ledger, `olga,${ADMIN}`, ["send", id, '{"n": 1}']);
  expect(await as(ledger, "ann", ["send", id, "be brief"])).toMatchObject({ code: 0 });
  expect((await ledger.wait(id)).result.structuredContent.got).toEqual([{ n: 1 }, "be brief"]);
});
