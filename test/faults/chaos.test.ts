import { expect, test } from "vitest";
import { describeWithBinaries } from "../support/database.js";
import { check } from "./chaos/checker.js";
import { runChaos } from "./chaos/run.js";

const limitMs = 150_000;
const kinds = (violations) => violations.map((violation) => violation.split(":")[0]);

describeWithBinaries("a short run of faults", { timeout: limitMs + 30_000 }, () => {
  test("breaks no guarantee, and the checker sees each kind of damage to its evidence", async () => {
    const { evidence, violations } = await runChaos({ seed: 1, tasks: 300, faults: 8, limitMs });
    expect(violations).toEqual([]);
    expect(evidence.told.length).toBeGreaterThanOrEqual(300);

    const [id] = evidence.told.find(({ kind }) => kind === "steps").ids;
    const { tasks, events, witnessed } = evidence;
    const damaged = (change) => kinds(check({ ...evidence, ...change }));
    expect(damaged({ tasks: tasks.filter((task) => task.id !== id) })).toContain("lost");
    expect(damaged({ tasks: tasks.map((task) => ({ ...task, status: "failed" })) })).toContain(
      "changed",
    );
    expect(damaged({ events: events.filter(({ event }) => event !== "woken") })).toContain("path");
    expect(
      damaged({ witnessed: [...witnessed, { id, did: "ran", step: "first", attempt: 99 }] }),
    ).toContain("rerun");
  });

  test("shows stale writes once the fencing is taken away", async () => {
    const run = await runChaos({ seed: 2, tasks: 100, faults: 6, limitMs, withoutFencing: true });
    expect(kinds(run.violations)).toContain("stale");
  });
});
