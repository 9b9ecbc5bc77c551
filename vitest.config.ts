import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";
import { NO_OPTIMIZING } from "./test/support/spawn.js";

/** These break or starve processes and databases, build old releases, run long programs, or wait out replays. */
const SLOW = [
  "test/{faults,upgrade,examples,events}/**/*.test.ts",
  "test/db/pglite.test.ts",
  "test/replay/{property,divergence,transaction-conflicts}.test.ts",
  "test/children/{resume,bounds}.test.ts",
  "test/audit/erasure-copies.test.ts",
  "test/undo/waiting.test.ts",
  "test/signals/scale.test.ts",
  "test/gateway/{differential,long-call,lost-calls,processes,reread,silence}.test.ts",
  "test/gateway/identity/*.test.ts",
  "test/mcp/{backpressure,reconnect,repeats}.test.ts",
  "test/console/{issuer-sign-in,still,question-cards,counts}.test.ts",
  "test/mcp/card/browser.test.ts",
  "test/drizzle-kit.test.ts",
];

/** A long file that began last would leave the other workers idle. Those that only wait come first. */
const LONG = [
  "gateway/silence",
  "gateway/long-call",
  "faults/chaos",
  "faults/processes",
  "faults/database-slow",
  "faults/database",
  "replay/divergence",
  "replay/property",
  "children/bounds",
  "db/pglite",
  "mcp/backpressure",
  "faults/outage",
  "tools/styles",
  "gateway/rules",
  "children/children",
  "cli/remote",
  "cli/watch",
  "cli/serve",
  "db/indexes",
  "task/deadline",
  "undo/kit",
];

class LongFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number => {
      const index = LONG.findIndex((name) => moduleId.endsWith(`test/${name}.test.ts`));
      return index === -1 ? LONG.length : index;
    };
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

const shared = {
  // Importing the package and compiling PGlite cost seconds, so files share their processes.
  isolate: false,
  // A larger heap from the start spares a twentieth of their CPU time.
  execArgv: [
    ...NO_OPTIMIZING,
    "--min-semi-space-size=32",
    "--max-semi-space-size=32",
    "--initial-old-space-size=512",
  ],
  // Every process that a test starts would parse these, and no test leaves this machine.
  env: { NODE_EXTRA_CA_CERTS: "" },
  unstubEnvs: true,
  testTimeout: 90_000,
  hookTimeout: 90_000,
  expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 50 } },
  // The built package, loaded by Node as a user's program would load it.
  server: { deps: { external: [/\/dist\//] } },
};

export default defineConfig({
  test: {
    globalSetup: "test/support/global-setup.ts",
    // For the global setup, which would otherwise transform all of the built package.
    server: shared.server,
    sequence: { sequencer: LongFirst },
    projects: [
      {
        test: {
          ...shared,
          name: "quick",
          include: ["{test,examples}/**/*.test.ts"],
          exclude: ["**/node_modules/**", ...SLOW],
          // Tests spend over half of their time waiting, so it takes five to keep two cores busy.
          maxWorkers: 5,
        },
      },
      {
        test: {
          ...shared,
          name: "slow",
          include: SLOW,
          // They wait more, and so leave the machine less busy. Beside the others their short leases would lapse.
          maxWorkers: 5,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
