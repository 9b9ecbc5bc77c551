// Installs the package outside the checkout, as a user would, and checks that it runs and has types.
// It takes the packed tarball, or with --git the last commit by its URL.
import { deepEqual, equal, match } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, spawnNode, started } from "../test/support/spawn.js";

const TYPED = `
import { defineTask, type InferSchema, openLedger, type TaskToolDefinition, z } from "taskledger";
import { createTaskStore, type TaskRecord } from "taskledger/adapters";

const report = defineTask({
  name: "report",
  input: z.object({ month: z.string() }),
  async handler({ month }, ctx) {
    // @ts-expect-error: arguments have the schema's types
    month.toFixed();
    const when: string = await ctx.step("when", () => new Date());
    const reply = await ctx.elicit("ok", { message: when, schema: z.object({ yes: z.boolean() }) });
    // @ts-expect-error: only an accepted reply has content
    reply.content;
    return reply.action === "accept" && reply.content.yes ? month : 0;
  },
});

const input = z.object({ job: z.number() });
const mirror: TaskToolDefinition<typeof input> = {
  name: "mirror",
  input,
  taskHandler: {
    createTask: async (_, ctx) => ({ task: await ctx.taskStore.createTask({ ttl: 1000 }) }),
    getTask: (_, ctx) => ctx.taskStore.getTask(ctx.taskId),
    getTaskResult: ({ job }) => job.toFixed(),
  },
};

const schema = { n: z.number() };
// @ts-expect-error: n is a number
export const wrong: InferSchema<typeof schema> = { n: "1" };

export const ledger = openLedger({ tools: [report, defineTask(mirror)] });
const map = new Map<string, TaskRecord>();
export const store = createTaskStore({
  get: (id) => map.get(id),
  set: (id, record) => map.set(id, record),
  delete: (id) => map.delete(id),
  list: () => map.values(),
});
`;

const project = mkdtempSync(join(tmpdir(), "taskledger-package-"));
const run = (command: string, args: string[], cwd = project): string =>
  execFileSync(command, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

function pack(): string {
  const packed = run("npm", ["pack", "--silent", "--pack-destination", project], ROOT);
  return join(project, packed.trim().split("\n").at(-1) ?? "");
}

try {
  const source = process.argv.includes("--git") ? `git+${pathToFileURL(ROOT).href}` : pack();
  writeFileSync(join(project, "package.json"), '{"type": "module"}');
  run("npm", ["install", "--no-audit", "--no-fund", source, "@types/node@20"]);
  const shipped = readdirSync(join(project, "node_modules/taskledger")).sort();
  deepEqual(shipped, ["LICENSE", "README.md", "dist", "migrations", "package.json", "sql"]);

  run("npx", ["taskledger", "init"]);
  writeFileSync(join(project, ".env"), "PORT=0\n");
  const bin = join(project, "node_modules/.bin/taskledger");
  const server = spawnNode([bin, "serve", "./tools"], { cwd: project });
  try {
    const { url } = await started(server);
    match(run("npx", ["taskledger", "call", "countdown", '{"from": 1}', "--url", url]), /Lift-off/);
  } finally {
    equal(await server.kill("SIGTERM"), 0);
  }

  writeFileSync(join(project, "typed.ts"), TYPED);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: "nodenext",
    skipLibCheck: true,
    types: ["node"],
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["-p", project], { stdio: "inherit" });
  console.log("The installed package runs a task, and has its types.");
} finally {
  rmSync(project, { recursive: true });
}
