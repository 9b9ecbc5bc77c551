import { execFileSync } from "node:child_process";
import { closeSync, openSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "../support/files.js";
import { cli, storageEnv, work } from "../support/processes.js";
import { CLI, ROOT } from "../support/spawn.js";

function packagesIn({ stderr }) {
  const loaded = stderr.matchAll(/Storing file:\S*node_modules\/((@[^/]+\/)?[^/]+)/g);
  return [...new Set([...loaded].map(([, name]) => name))].sort();
}

/** Through a file, since the help exits before megabytes of debug output have left a pipe. */
function packagesOf(...args) {
  const cwd = tempFolder({});
  const log = openSync(join(cwd, "log"), "w");
  const stdio = ["ignore", "ignore", log];
  execFileSync(process.execPath, [CLI, ...args], { cwd, env: { NODE_DEBUG: "esm" }, stdio });
  closeSync(log);
  return packagesIn({ stderr: readFileSync(join(cwd, "log"), "utf8") });
}

test("--help and ls load only the packages that they use", () => {
  expect(packagesOf("--help")).toEqual(["commander"]);
  expect(packagesOf("ls", "--help")).toEqual(["commander", "jsonc-parser", "zod"]);
});

test("a worker starts without the packages that only servers, gateways and some tools need", async () => {
  const env = { ...(await storageEnv()), NODE_DEBUG: "esm" };
  const packages = packagesIn(await work(join(ROOT, "examples/tools"), env));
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
