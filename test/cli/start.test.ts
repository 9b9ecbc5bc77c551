import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { tempFolder } from "../support/files.js";
import { cli, storageEnv } from "../support/processes.js";
import { CLI, ROOT } from "../support/spawn.js";

/**
 * What a command has loaded when it first prints. The debug output goes to a file, since in a pipe
 * its megabytes would lag behind standard output, and be cut short by an exit.
 */
async function packagesOf(args, env = {}) {
  const cwd = tempFolder({});
  const log = openSync(join(cwd, "log"), "w");
  const child = spawn(process.execPath, [CLI, ...args], {
    cwd,
    env: { ...env, NODE_DEBUG: "esm" },
    stdio: ["ignore", "pipe", log],
  });
  closeSync(log);
  const exited = once(child, "exit");
  onTestFinished(() => child.kill("SIGKILL") && exited);
  await once(child.stdout, "data");
  const debug = readFileSync(join(cwd, "log"), "utf8");
  const loaded = debug.matchAll(/Storing file:\S*node_modules\/((@[^/]+\/)?[^/]+)/g);
  return [...new Set([...loaded].map(([, name]) => name))].sort();
}

test("--help and ls load only the packages that they use", async () => {
  expect(await packagesOf(["--help"])).toEqual(["commander"]);
  expect(await packagesOf(["ls", "--help"])).toEqual(["commander", "jsonc-parser", "zod"]);
});

test("a worker starts without the packages that only servers, gateways and some tools need", async () => {
  const packages = await packagesOf(["worker", join(ROOT, "examples/tools")], await storageEnv());
  expect(packages).toContain("postgres");
  for (const name of ["@modelcontextprotocol/server", "undici", "ajv", "zod-to-json-schema"])
    expect(packages).not.toContain(name);
});

test("the help lists every command, and gives a command's own options", async () => {
  const commands = readdirSync(new URL("../../src/cli", import.meta.url)).flatMap((file) => {
    const source = readFileSync(new URL(`../../src/cli/${file}`, import.meta.url), "utf8");
    return source.match(/(?<=export const )\w+(?=Command\b)/g) ?? [];
  });
  const { stdout } = await cli(["--help"]);
  expect(stdout.match(/(?<=^ {2})[a-z]+/gm).sort()).toEqual([...commands, "help"].sort());
  expect((await cli(["help", "ls"])).stdout).toMatch(/newest first[\s\S]*--status/);
});

test("a first start unpacks the embedded database, also after a kill in the middle of that", async () => {
  const cwd = tempFolder({ ".taskledger/data.incomplete": "", ".taskledger/data/PG_VERSION": "" });
  expect((await cli(["migrate"], { cwd })).code).toBe(0);
  expect(readdirSync(join(cwd, ".taskledger"))).toEqual(["data"]);
});
