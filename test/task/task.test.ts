import fc from "fast-check";
import { defineTask, json, z } from "taskledger";
import { describe, expect, test } from "vitest";
import { BACKENDS } from "../support/database.js";
import { gate, startLedger } from "../support/ledger.js";
import { wire2025 } from "../support/wire.js";

const echo = defineTask({
  name: "echo",
  input: z.object({ value: z.unknown() }),
  handler: ({ value }) => json({ value }),
});
const UNKNOWN = "01900000-0000-7000-8000-000000000000";

describe.each(BACKENDS)("the store on %s", (backend) => {
  test("any JSON comes back exactly as it went in, and no odd payload breaks its batch", async () => {
    const ledger = await startLedger({ backend, tools: [echo] });
    const oddText = fc.string({
      unit: fc.constantFrom("\0", "\ud83d", "\ude00", "\\", "u0000", '"', "'", "{", ",", "é", "\n"),
    });
    const values = [
      { z: 1, a: { y: "\0", b: "half \ud83d" } },
      "123",
      "null",
      ...fc.sample(
        fc.oneof(oddText, fc.jsonValue({ stringUnit: "binary" }), fc.dictionary(oddText, oddText)),
        { seed: 1, numRuns: 200 },
      ),
    ];
    const tasks = await Promise.all(
      values.map(async (value) => ledger.wait(await ledger.submit("echo", { value }))),
    );

    expect(tasks.map(({ result }) => JSON.stringify(result.structuredContent))).toEqual(
      values.map((value) => JSON.stringify({ value })),
    );
    expect((await ledger.list({ limit: 500 })).tasks).toHaveLength(values.length);
  });

  test("a task has one outcome, and its history tells how it came", async () => {
    const ledger = await startLedger({ backend, worker: false });
    const [done, failed, cancelled] = await Promise.all(
      [1, 2, 3].map(() => ledger.submit("elsewhere")),
    );
    expect(done).toMatch(/^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/);

    expect([
      await ledger.complete(done, 42),
      await ledger.fail(failed, "no\0pe"),
      await ledger.cancel(cancelled),
    ]).toEqual([true, true, true]);
    for (const id of [done, failed, cancelled]) {
      expect([
        await ledger.complete(id, "again"),
        await ledger.fail(id, "again"),
        await ledger.cancel(id),
      ]).toEqual([false, false, false]);
    }
    expect(await ledger.get(done)).toMatchObject({
      status: "completed",
      result: { content: [{ type: "text", text: "42" }] },
    });
    expect(await ledger.get(failed)).toMatchObject({
      status: "failed",
      statusMessage: "no\ufffdpe",
      result: null,
    });
    expect(await ledger.history(cancelled)).toMatchObject([
      { event: "created", status: "working", actor: "library", tool: "elsewhere", owner: "local" },
      { event: "cancelled", status: "cancelled", actor: "library" },
    ]);

    for (const id of [UNKNOWN, "not an id"]) {
      expect(await ledger.get(id)).toBeUndefined();
      await expect(ledger.cancel(id)).rejects.toMatchObject({ kind: "not_found" });
    }
  });

  test("pages hold every task once, newest first, while new tasks come", async () => {
    const ledger = await startLedger({ backend, worker: false });
    const ids = await Promise.all(Array.from({ length: 120 }, () => ledger.submit("idle")));
    await ledger.submit("idle", {}, { owner: "other" });
    const wire = wire2025(ledger.url);

    const listed = [];
    let cursor: string | undefined;
    do {
      const { result } = await wire.request("tasks/list", { cursor });
      listed.push(...result.tasks.map(({ taskId }) => taskId));
      cursor = result.nextCursor;
      await ledger.submit("idle");
    } while (cursor);

    expect(listed).toEqual(ids.toReversed());
    expect((await wire.request("tasks/list", { cursor: "nonsense" })).error.code).toBe(-32602);
    await expect(ledger.list({ status: "done" })).rejects.toThrow(/Invalid filter: status/);
  });

  test("an idempotency key gives the same task, until that expires", async () => {
    const ledger = await startLedger({ backend, worker: false });
    const options = { idempotencyKey: "k", ttlMs: 1000 };
    const id = await ledger.submit("job", { a: 1, b: "\0" }, options);

    expect(await ledger.submit("job", { b: "\0", a: 1 }, options)).toBe(id);
    expect(await ledger.submit("job", { a: 1, b: "\0" }, { ...options, owner: "other" })).not.toBe(
      id,
    );
    await expect(ledger.submit("job", { a: 2 }, options)).rejects.toThrow(
      /used with other arguments/,
    );

    await ledger.cancel(id);
    await expect.poll(() => ledger.get(id)).toBeUndefined();
    expect(await ledger.submit("job", { a: 2 }, options)).not.toBe(id);
  });

  test("the TTL spares live work, retention removes the row later, and the history stays", async () => {
    const release = gate();
    const tools = [defineTask({ name: "slow", ttlMs: 1, handler: () => release })];
    const ledger = await startLedger({ backend, tools, retention: "2s" });
    const id = await ledger.submit("slow");

    const ttls = [];
    await expect
      .poll(async () => ttls[ttls.push((await ledger.get(id)).ttlMs) - 1])
      .toBeGreaterThan(2000);
    release.open("done");
    ttls.push((await ledger.wait(id)).ttlMs);
    expect(ttls).toEqual(ttls.toSorted((a, b) => a - b));

    await expect.poll(async () => (await ledger.list()).tasks[0].phase).toBe("expired");
    expect(await ledger.get(id)).toBeUndefined();
    await expect.poll(async () => (await ledger.list()).tasks).toEqual([]);
    expect((await ledger.history(id)).map(({ event }) => event)).toEqual([
      "created",
      "started",
      "completed",
      "expired",
      "removed",
    ]);
  });

  test("a retry is a new task, linked to the finished one", async () => {
    const ledger = await startLedger({ backend, tools: [echo], worker: false });
    const id = await ledger.submit("echo", { value: "\0" }, { owner: "ana" });
    await expect(ledger.retry(id)).rejects.toThrow(/has not finished/);
    await ledger.cancel(id);
    const again = await ledger.retry(id);
    await ledger.startWorker();

    expect(await ledger.wait(again)).toMatchObject({
      owner: "ana",
      result: { structuredContent: { value: "\0" } },
    });
    expect((await ledger.list()).tasks).toMatchObject([
      { id: again, retryOf: id },
      { id, status: "cancelled" },
    ]);
  });
});
