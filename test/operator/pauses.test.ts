import { defineTask, defineTool } from "taskledger";
import { expect, test } from "vitest";
import { CLIENTS, GENERATIONS } from "../support/clients.js";
import { describeOnPostgres, freshDatabase, psql } from "../support/database.js";
import { gate, reaches, startLedger } from "../support/ledger.js";

const quick = defineTask({ name: "quick", handler: () => "done" });

describeOnPostgres("a pause", () => {
  test("lets running attempts finish, holds the rest through a deploy, and names its author", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const held = gate();
    const tools = [quick, defineTask({ name: "slow", handler: () => held })];
    const first = await startLedger({ databaseUrl, tools });
    const running = await reaches(first, await first.submit("slow"), { phase: "running" });
    psql(databaseUrl, "set taskledger.actor = 'olga'; select taskledger.pause('slow')");
    expect(await first.pause("slow")).toBe(false);
    held.open("done");
    expect((await first.wait(running)).status).toBe("completed");
    await first.close();

    const second = await startLedger({ databaseUrl, tools });
    const waiting = [];
    for (const generation of GENERATIONS)
      waiting.push(await (await CLIENTS[generation](second.url)).start("slow"));
    await second.wait(await second.submit("quick"));
    for (const id of waiting) await reaches(second, id, { attempt: 0, note: "the tool is paused" });
    expect(await sql`select kind, name, paused_by from taskledger.pauses`).toEqual([
      { kind: "tool", name: "slow", paused_by: "olga" },
    ]);

    expect([await second.unpause("slow"), await second.unpause("slow")]).toEqual([true, false]);
    for (const id of waiting) expect((await second.wait(id)).status).toBe("completed");
    expect(
      await sql`select event, tool, actor from taskledger.task_events where task_id is null order by id`,
    ).toEqual([
      { event: "paused", tool: "slow", actor: "olga" },
      { event: "unpaused", tool: "slow", actor: "library" },
    ]);
  });

  test("holds a tool that has tasks before any process has declared it", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const [{ id }] = await sql`select taskledger.submit('early') as id`;
    await sql`select taskledger.pause('early')`;
    const ledger = await startLedger({ databaseUrl, tools: [quick, { ...quick, name: "early" }] });
    await ledger.wait(await ledger.submit("quick"));
    await reaches(ledger, id, { attempt: 0, note: "the tool is paused" });
  });

  test("goes to the tool when a schedule has its name, and refuses what cannot be paused", async () => {
    const { url: databaseUrl, sql } = await freshDatabase();
    const none = () => {};
    const taskHandler = { createTask: none, getTask: none, getTaskResult: none };
    const tools = [
      quick,
      defineTool({ name: "inline", handler: none }),
      defineTask({ name: "external", taskHandler }),
    ];
    const ledger = await startLedger({ databaseUrl, tools, worker: false });
    await ledger.schedule({ name: "quick", cron: "@yearly", tool: quick });
    const paused = async () =>
      (await sql`select kind from taskledger.pauses`).map((row) => row.kind);

    await ledger.pause("quick");
    expect(await paused()).toEqual(["tool"]);
    await sql`select taskledger.pause(schedule => 'quick'), taskledger.unpause(tool => 'quick')`;
    expect(await paused()).toEqual(["schedule"]);
    await ledger.unpause("quick", { schedule: true });
    expect(await paused()).toEqual([]);

    await expect(ledger.pause("inline")).rejects.toThrow('no task tool or schedule named "inline"');
    await expect(ledger.pause("external")).rejects.toThrow("No worker runs");
    await expect(ledger.pause("a\0")).rejects.toThrow("control characters");
    await expect(sql`select taskledger.pause()`).rejects.toThrow("Name one tool or one schedule");
  });
});
