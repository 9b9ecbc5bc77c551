import { utimesSync, writeFileSync } from "node:fs";
import { defineTask } from "taskledger";
import { expect, test } from "vitest";
import { auditedDatabase } from "../audit/fixture.js";
import { CLIENTS } from "../support/clients.js";
import { freshDataDir } from "../support/database.js";
import { startLedger } from "../support/ledger.js";
import { ADMIN, startWithPeople } from "../support/people.js";
import { outcome, probe, questionOf, serversFile, toolNames } from "../support/servers.js";
import { bearer, wire2025 } from "../support/wire.js";

const OPS = { effect: { approvers: "ops" } };
const DECLINED = "The call was declined by bob, so it was not sent.";
const parent = (ctx, { tool, ...args }) => ctx.call("call", tool, args);
const grandparent = (ctx, args) => ctx.call("call", "parent", args);

/** One server and one database. Each `replica` starts with a file of its own. */
async function fleet() {
  const server = await probe("2026", "http");
  const { url: databaseUrl, sql, checkpoint, verify } = await auditedDatabase();
  const entries = (tools, { name = "probe", ...more } = {}) => ({
    [name]: { ...server.entry, taskledger: { tools, ...more } },
  });
  const file = (...given) => serversFile(entries(...given));
  async function approvalOf(id) {
    const open = () => sql`select * from taskledger.approvals where ${id} in (task_id, root_id)`;
    await expect.poll(open).toHaveLength(1);
    return (await open())[0];
  }
  async function replica(servers, options) {
    const ledger = await startWithPeople(
      { parent, grandparent },
      { servers, databaseUrl, logLevel: "silent", ...options },
    );
    return Object.assign(ledger, {
      async decide(id, action, token = "bob,ops") {
        const { name, task_id } = await approvalOf(id);
        const [status] = await ledger.api(token, `/tasks/${task_id}/answer`, { name, action });
        expect(status).toBe(200);
      },
      approvalOf,
      call: (name, args, token = "ann") =>
        wire2025(ledger.url, bearer(token)).request("tools/call", { name, arguments: args }),
    });
  }
  return {
    server,
    sql,
    checkpoint,
    verify,
    entries,
    file,
    replica,
    /** Starts a process with these rules, and stops it. */
    change: async (...given) => (await replica(file(...given), { worker: false })).close(),
    sent: () => server.calls().filter((line) => !line.startsWith("cancelled")),
    version: async () => (await sql`select version from taskledger.rules`)[0].version,
  };
}

test("a worker with the earlier file obeys the new rules, also when it starts again", async () => {
  const { file, replica, sent, sql, version, checkpoint, verify } = await fleet();
  const earlier = file({});
  const worker = await replica(earlier);
  await worker.pause("effect");
  const queued = await worker.submit("effect", { id: "queued" });
  const front = await replica(file(OPS), { worker: false });
  await worker.unpause("effect");
  await front.decide(queued, "decline");
  expect(await outcome(front, queued)).toBe(DECLINED);

  await worker.close();
  // As in a container, where an old file can look new.
  utimesSync(earlier, new Date(), new Date(Date.now() + 60_000));
  await replica(earlier);
  const id = await front.submit("effect", { id: "later" });
  await front.decide(id, "accept");
  expect(await outcome(front, id)).toBe("done later");
  expect(sent()).toEqual(["effect later"]);

  expect(await sql`select server, tools, rule from taskledger.rules`).toEqual([
    { server: "probe", tools: "effect", rule: { approvers: "ops" } },
  ]);
  expect(await version()).toBe(2);
  const events = await sql`
    select actor, detail from taskledger.task_events where event = 'rules_changed' order by id`;
  expect(events.map(({ detail }) => detail.servers[0].tools)).toEqual([{}, OPS]);
  expect(events[1].actor).toContain(`:${process.pid}:`);
  await expect(sql`delete from taskledger.rule_versions`).rejects.toThrow("cannot be changed");
  expect((await verify(await checkpoint())).problems).toEqual([]);
});

test("rules go back only by an edit of the file that set them, or with a new revision", async () => {
  const { file, entries, replica, change, version } = await fleet();
  const restart = async (path) => (await replica(path, { worker: false })).close();
  const path = file({});
  for (const tools of [{}, OPS, {}, OPS]) {
    writeFileSync(path, JSON.stringify({ mcpServers: entries(tools) }));
    await restart(path);
  }
  expect(await version()).toBe(4);
  await change({});
  expect(await version()).toBe(4);

  // Files that the database has never seen, with an old time.
  for (const [tools, expected] of [
    [{ lookup: { timeoutMs: 5 } }, 4],
    [{ ...OPS, lookup: { hide: true } }, 5],
  ]) {
    const dated = file(tools);
    utimesSync(dated, 1, 1);
    await restart(dated);
    expect(await version()).toBe(expected);
  }
  await change({}, { revision: 2 });
  expect(await version()).toBe(6);
});

test("a new prefix or a renamed entry sheds no approval on an old worker", async () => {
  const { file, replica, change, sent, sql } = await fleet();
  const old = await replica(file({}));
  await old.pause("effect");
  const first = await old.submit("effect", { id: "first" });
  await change(OPS, { prefix: "p_" });
  await old.unpause("effect");
  await old.decide(first, "accept");
  expect(await outcome(old, first)).toBe("done first");
  expect(await toolNames(old.url, bearer("ann"))).toContain("p_effect");

  const renamed = file(OPS, { name: "renamed", prefix: "p_" });
  const front = await replica(renamed, { worker: false });
  const second = await front.submit("p_effect", { id: "second" });
  await expect
    .poll(() => sql`select message from taskledger.servers where name = 'probe'`)
    .toEqual([{ message: expect.stringMatching(/held back.*no entry of this name/) }]);
  await front.startWorker();
  await front.decide(second, "decline");
  expect(await outcome(front, second)).toBe(DECLINED);
  expect(sent()).toEqual(["effect first"]);
});

test("an outdated file that is edited elsewhere does not take an approval away", async () => {
  const { entries, replica, change, version } = await fleet();
  for (const tools of [{}, OPS]) await change(tools);
  const added = entries({}, { name: "added", prefix: "a_" });
  await replica(serversFile({ ...entries({}), ...added }));
  expect(await version()).toBe(2);
  await replica(serversFile({ ...entries({}, { revision: 2 }), ...added }));
  expect(await version()).toBe(3);
});

test("a process leaves alone the rules of an entry that its file disables", async () => {
  const { server, entries, replica, change, sql } = await fleet();
  await change(OPS);
  const other = { ...server.entry, taskledger: { prefix: "o_" } };
  await replica(serversFile({ probe: { disabled: true }, other }));
  await replica(serversFile({ ...entries(OPS), other: { disabled: true } }));
  expect(await sql`select server, tools, version from taskledger.rules order by 1`).toEqual([
    { server: "other", tools: null, version: 2 },
    { server: "probe", tools: "effect", version: 2 },
  ]);
});

test("unrelated files keep each other's rules, and each can still be edited", async () => {
  const { entries, replica, sql, version } = await fleet();
  const git = {
    command: process.execPath,
    args: [`${import.meta.dirname}/servers/plain.mjs`, "commit"],
  };
  const bankFile = serversFile(entries(OPS));
  const gitFile = serversFile({ git });
  // As in an image that was built before the other file was written.
  utimesSync(gitFile, 1, 1);
  const restart = async (path) => (await replica(path, { worker: false })).close();
  const bank = await replica(bankFile);
  const other = await replica(gitFile);
  expect(await sql`select server from taskledger.rules`).toHaveLength(2);
  expect(await outcome(other, other.submit("commit"))).toBe("commit");
  const id = await bank.submit("effect", { id: "a" });
  await bank.decide(id, "accept");
  expect(await outcome(bank, id)).toBe("done a");
  await restart(bankFile);
  expect(await version()).toBe(2);

  const save = (path, mcpServers) => {
    writeFileSync(path, JSON.stringify({ mcpServers }));
    return restart(path);
  };
  await save(bankFile, entries({}));
  await save(gitFile, { renamed: git });
  await save(bankFile, entries(OPS));
  expect(await sql`select server, tools, version from taskledger.rules order by 1`).toEqual([
    { server: "probe", tools: "effect", version: 5 },
    { server: "renamed", tools: null, version: 5 },
  ]);
});

test.each(["old", "new"])(
  "a rename with a new prefix is noticed when the %s entry comes up late",
  async (late) => {
    const { server, file, replica, sql } = await fleet();
    const slow = await probe("2026", "http");
    slow.stop();
    const fileOf = (which, name, taskledger) =>
      serversFile({ [name]: { ...(which === late ? slow : server).entry, taskledger } });
    const earlier = fileOf("old", "probe", {});
    const old = await replica(earlier);
    await replica(fileOf("new", "renamed", { prefix: "p_", tools: OPS }), { worker: false });
    slow.restart();
    const inForce = () => sql`select server from taskledger.rules`;
    await expect.poll(inForce).toEqual([{ server: "renamed" }]);
    await expect.poll(() => toolNames(old.url, bearer("ann"))).not.toContain("effect");

    // Neither that file, nor an older one that the database has never seen, brings it back.
    const unseen = file({ lookup: { timeoutMs: 5 } });
    utimesSync(unseen, 1, 1);
    for (const path of [earlier, unseen]) {
      const again = await replica(path);
      expect(await inForce()).toEqual([{ server: "renamed" }]);
      expect(await toolNames(again.url, bearer("ann"))).not.toContain("effect");
    }
  },
);

test("an outdated file that is edited elsewhere does not undo a rename", async () => {
  const { entries, replica, change, sql } = await fleet();
  await change({});
  await change(OPS, { name: "renamed" });
  await replica(serversFile({ ...entries({}), down: { command: "false" } }));
  expect(await sql`select server from taskledger.rules order by 1`).toEqual([
    { server: "down" },
    { server: "renamed" },
  ]);
});

test("a worker may have only one of two like entries that stand in one file", async () => {
  const { entries, replica, sql } = await fleet();
  const live = entries(OPS, { name: "live", prefix: "live_" });
  await replica(serversFile({ ...entries({}), ...live }), { worker: false });
  await replica(serversFile(live));
  expect(await sql`select version from taskledger.rules`).toEqual([{ version: 1 }, { version: 1 }]);
});

test("a refusal is final, and an open approval stays, whatever becomes of the rules", async () => {
  const { file, replica, change, sent } = await fleet();
  const ledger = await replica(file(OPS));
  const [declined, open, cancelled] = await Promise.all(
    ["declined", "open", "cancelled"].map((id) => ledger.submit("effect", { id })),
  );
  const root = await ledger.submit("parent", { tool: "effect", id: "child" });
  const top = await ledger.submit("grandparent", { tool: "effect", id: "grandchild" });
  for (const id of [declined, root, top]) await ledger.decide(id, "decline");
  for (const id of [open, cancelled]) await ledger.approvalOf(id);
  await ledger.cancel(cancelled);
  for (const id of [root, top]) expect(await outcome(ledger, id)).toContain(DECLINED);
  await change({});

  let id = declined;
  for (const from of [undefined, "approval", "refusal"]) {
    id = await ledger.retry(id, { resume: true, from });
    expect(await outcome(ledger, id)).toBe(DECLINED);
  }
  for (id of [root, top]) {
    for (const from of [undefined, "call"]) {
      id = await ledger.retry(id, { resume: true, from });
      expect(await outcome(ledger, id)).toContain(DECLINED);
    }
  }
  const resumed = await ledger.retry(cancelled, { resume: true });
  const retried = await Promise.all([declined, root, top].map((each) => ledger.retry(each)));
  for (const asks of [open, resumed, ...retried]) {
    await ledger.decide(asks, "decline");
    expect(await outcome(ledger, asks)).toContain(DECLINED);
  }
  expect(sent()).toEqual([]);
  expect(await outcome(ledger, ledger.submit("effect", { id: "new" }))).toBe("done new");
});

test("an approval does not stand in for that of other approvers", async () => {
  const { file, replica, change, sent } = await fleet();
  const ledger = await replica(file(OPS));
  const id = await ledger.submit("effect", { id: "a" });
  await ledger.approvalOf(id);
  await change({ effect: { approvers: "finance" } });
  await ledger.decide(id, "accept");
  expect(await ledger.approvalOf(id)).toMatchObject({ approvers: "finance" });
  expect(sent()).toEqual([]);
  await ledger.decide(id, "accept", "cy,finance");
  expect(await outcome(ledger, id)).toBe("done a");
});

test("calls that were waiting, and inline ones, meet the rules of the moment they are sent", async () => {
  const { server, file, replica, change, sent, sql } = await fleet();
  const ledger = await replica(file({ lookup: { inline: true } }));
  const ann = await CLIENTS["2026-07-28"](ledger.url, { headers: bearer("ann") });
  for (const tool of ["effect", "fail"]) await ledger.pause(tool);
  const [hidden, scoped] = [await ann.start("effect", {}), await ann.start("fail", {})];
  const asking = await ann.start("ask", { id: "a" });
  const { name } = await questionOf(ledger, asking);
  const needs = { requiredScopes: ["x"] };
  await change({ effect: { hide: true }, fail: needs, lookup: needs, ask: { approvers: "ops" } });
  for (const tool of ["effect", "fail"]) await ledger.unpause(tool);
  expect(await outcome(ledger, hidden)).toMatch(/not sent.* hide effect/);
  expect(await outcome(ledger, scoped)).toMatch(/not sent.* need the scope x for fail/);
  await ledger.api(`ann,${ADMIN}`, `/tasks/${asking}/answer`, {
    name,
    action: "accept",
    content: { word: "w" },
  });
  expect(await ledger.approvalOf(asking)).toMatchObject({ approvers: "ops" });
  expect(sent()).toEqual(["ask a"]);
  await ledger.decide(asking, "accept");
  expect(await outcome(ledger, asking)).toBe("a: w");

  // A version that no process has heard of yet.
  const unheard = (tools) => sql`
    insert into taskledger.rule_versions (version, servers, file, saved_at)
    select max(version) + 1, ${JSON.stringify([
      { name: "probe", prefix: "", tools, excluded: [], included: [] },
    ])}::text::json, 'test', now() from taskledger.rule_versions`;
  await change({ lookup: { inline: true } }, { revision: 2 });
  await expect.poll(() => toolNames(ledger.url, bearer("ann"))).toContain("effect");
  await unheard({ lookup: { hide: true } });
  expect(JSON.stringify(await ledger.call("lookup", {}))).toMatch(/hide lookup|Unknown tool/);
  await unheard(OPS);
  const late = await ledger.submit("effect", { id: "late" });
  await ledger.decide(late, "accept");
  expect(await outcome(ledger, late)).toBe("done late");
  expect(server.calls()).not.toContain("lookup");
});

test("unless, allow, internal and unique, and a refusal is no fault of the tool", async () => {
  const { file, replica, sent, sql } = await fleet();
  const limits = [{ rate: 1, perMs: 3_600_000, burst: 2 }];
  const unless = { properties: { amount: { maximum: 500 } } };
  const ledger = await replica(
    file({
      effect: { approvers: "ops", unless, limits, unique: { by: "arguments.id" } },
      lookup: { allow: { properties: { id: { enum: ["csv"] } } } },
      fail: { internal: true },
      crash: { hide: true },
    }),
  );
  const text = async (...call) => (await ledger.call(...call)).result.content[0].text;
  for (const amount of [501, "9999", undefined]) {
    const id = await ledger.submit("effect", { id: "big", amount });
    expect(await ledger.submit("effect", { id: "big" })).toBe(id);
    await ledger.decide(id, "decline");
    expect(await outcome(ledger, id)).toBe(DECLINED);
  }
  const approved = await ledger.submit("effect", { id: "approved" });
  await ledger.decide(approved, "accept");
  expect(await outcome(ledger, approved)).toBe("done approved");
  expect(await text("effect", { id: "small", amount: 500 })).toBe("done small");
  const [{ hours }] = await sql`
    select round(date_part('epoch', next_at - now()) / 3600) as hours from taskledger.rate_buckets`;
  expect(hours).toBe(2);

  expect(await text("lookup", { id: "csv" })).toBe("done csv");
  expect(await text("lookup", { id: "xml" })).toMatch(/do not allow these arguments.*id must be/);
  expect(await text("lookup", {})).toMatch(/do not allow these arguments/);
  expect(await toolNames(ledger.url, bearer("ann"))).not.toContain("fail");
  expect((await ledger.call("fail", {})).error.message).toBe("Unknown tool: fail");
  expect(await outcome(ledger, ledger.submit("fail"))).toMatch(/keep fail for handlers/);

  expect(await sql`select * from taskledger.common_errors`).toEqual([]);
  const metrics = await (
    await fetch(`${ledger.url}/metrics`, { headers: bearer(`a,${ADMIN}`) })
  ).text();
  expect(metrics).toContain('outcomes_total{tool="effect",outcome="refused"} 3');
  expect(metrics).toContain('outcomes_total{tool="effect",outcome="failed"} 0');
  expect(metrics).toContain('recent_failures{tool="effect"} 0');

  const child = (tool) => outcome(ledger, ledger.submit("parent", { tool }));
  expect(await child("crash")).toMatch(/the rules of the server "probe" hide crash/);
  expect(await child("fail")).toMatch(/bad token/);
  expect(sent()).toEqual(["effect approved", "effect small", "lookup csv", "fail"]);
});

test("a guard that matches no tool stops the start, and a client's stale restriction does not", async () => {
  const { server, file, replica, sql } = await fleet();
  const allow = { properties: { id: true } };
  for (const rule of [
    { approvers: "ops" },
    { hide: true },
    { requiredScopes: ["x"] },
    { allow },
    { internal: true },
  ]) {
    await expect(replica(file({ p_effect: rule }, { prefix: "p_" }))).rejects.toThrow(
      /server "probe": The rule for "p_effect" matches no tool.*without the prefix: effect, /,
    );
  }
  await expect(replica(file({ effect: { unique: { by: "arguments.di" } } }))).rejects.toThrow(
    "has no arguments.di",
  );
  expect(await sql`select from taskledger.rules`).toHaveLength(0);
  const taskledger = { tools: { gone: { timeoutMs: 5 } } };
  await replica(serversFile({ probe: { ...server.entry, disabledTools: ["gone"], taskledger } }));
});

test("ctx.call waits for a server that is not up, or whose tools a wrong rule holds back", async () => {
  const { server, file, replica, change, sql } = await fleet();
  server.stop();
  const ledger = await replica(file({ efect: { approvers: "ops" } }));
  const [real, hidden, unknown] = await Promise.all(
    ["lookup", "crash", "nothing"].map((tool) => ledger.submit("parent", { tool, id: "a" })),
  );
  await expect.poll(() => sql`select from taskledger.awaited_tools`).toHaveLength(3);
  server.restart();
  await expect
    .poll(() => sql`select state, message, tools from taskledger.servers`)
    .toEqual([{ state: "up", message: expect.stringMatching(/held back.*"efect"/), tools: 0 }]);
  expect(await toolNames(ledger.url, bearer("ann"))).not.toContain("effect");

  await change({ ...OPS, crash: { hide: true } });
  expect(await outcome(ledger, real)).toBe("done a");
  expect(await outcome(ledger, hidden)).toMatch(/hide crash/);
  expect(await outcome(ledger, unknown)).toMatch(/"nothing", which no worker runs/);
});

test("on the embedded database, the file always has the rules", async () => {
  const server = await probe("2026", "http");
  const dataDir = freshDataDir();
  const tools = [defineTask({ name: "own", handler: () => "" })];
  for (const hide of [false, true, false]) {
    const taskledger = { tools: { effect: { hide } } };
    const servers = serversFile({ probe: { ...server.entry, taskledger } });
    const ledger = await startLedger({ servers, dataDir, tools });
    const id = await ledger.submit("effect", { id: "a" });
    expect(await outcome(ledger, id)).toMatch(hide ? /hide effect/ : /done a/);
    await ledger.close();
  }
});
