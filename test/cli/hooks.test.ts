import { generateWebhookSecret } from "@modelcontextprotocol/client/ext/events";
import { Hono } from "hono";
import { defineHook, defineTask, z } from "taskledger";
import { expect, test } from "vitest";
import { listen, startLedger } from "../support/ledger.js";
import { cli } from "../support/processes.js";
import { wire2026 } from "../support/wire.js";

test("the CLI and the API list hooks and subscriptions, without a webhook's path or secret", async () => {
  const notify = defineTask({ name: "notify", input: z.looseObject({}), handler() {} });
  const origin = await listen(new Hono().post("*", async (c) => c.json(await c.req.json())));
  const ledger = await startLedger({
    tools: [notify, defineHook({ name: "tell", on: "task.finished", tool: notify })],
    secretKey: Buffer.alloc(32, 1).toString("base64"),
    webhookOrigins: [origin],
  });
  const secret = generateWebhookSecret();
  for (const name of ["task.finished", "task.input_required"]) {
    const delivery = { mode: "webhook", url: `${origin}/hidden`, secret };
    const reply = await wire2026(ledger.url).request("events/subscribe", { name, delivery });
    expect(reply.error).toBeUndefined();
  }
  const run = (...args) => cli(args, { env: { TASKLEDGER_URL: ledger.url } });
  const [hooks, first] = await Promise.all([run("hooks"), run("subscriptions", "--limit", "1")]);
  expect(hooks.stdout).toMatch(/^tell +task\.finished +notify/m);
  expect(first.stdout).toContain(origin);

  const get = async (query) => (await fetch(`${ledger.url}/api/subscriptions?${query}`)).json();
  const rest = await get(`cursor=${/--cursor (\S+)/.exec(first.stderr)[1]}`);
  expect(rest).toEqual({ subscriptions: [expect.objectContaining({ origin, waiting: 0 })] });
  expect(first.stdout).not.toContain(rest.subscriptions[0].id);
  for (const hidden of ["hidden", secret]) expect(JSON.stringify(rest)).not.toContain(hidden);
  expect(await get("owner=nobody")).toEqual({ subscriptions: [] });
});
