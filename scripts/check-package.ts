// Installs the package outside the checkout, as a user would, and checks that it runs and has types.
// It takes the packed tarball, or with --git the last commit by its URL.
import { deepEqual, equal, match } from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { ROOT, spawnNode, started } from "../test/support/spawn.js";
import { unnamedTypes } from "./unnamed-types.js";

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
  deepEqual(shipped, [
    "CHANGELOG.md",
    "LICENSE",
    "README.md",
    "dist",
    "migrations",
    "package.json",
    "sql",
  ]);

  run("npx", ["taskledger", "init"]);
  match(run("npx", ["tsx", "--test", "tools/countdown.test.ts"]), /pass 1/);
  writeFileSync(join(project, ".env"), "PORT=0\n");
  const bin = join(project, "node_modules/.bin/taskledger");
  const server = spawnNode([bin, "serve", "./tools"], { cwd: project });
  try {
    const { url } = await started(server);
    match(run("npx", ["taskledger", "call", "countdown", '{"from": 1}', "--url", url]), /Lift-off/);
  } finally {
    equal(await server.kill("SIGTERM"), 0);
  }

  // The AI SDK is an optional peer. Only the programs in test/types need it.
  equal(existsSync(join(project, "node_modules/ai")), false);
  run("npm", ["install", "--no-audit", "--no-fund", "ai@7"]);

  const entries = ["index", "adapters/index", "ai/index", "schema", "testing/index"];
  const dist = join(project, "node_modules/taskledger/dist");
  deepEqual(unnamedTypes(entries.map((entry) => join(dist, `${entry}.d.ts`))), []);

  cpSync(join(ROOT, "test/types"), join(project, "types"), { recursive: true });
  const compilerOptions = {
    strict: true,
    noEmit: true,
    // So that a type which is inferred must also have a name.
    declaration: true,
    module: "nodenext",
    skipLibCheck: true,
    types: ["node"],
  };
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["-p", project], { stdio: "inherit" });
  console.log("The installed package runs a task and its test, and has its types.");
} finally {
  rmSync(project, { recursive: true });
}
