import { openLedger } from "taskledger";
import { expect, test } from "vitest";
import { sdkClient } from "../support/clients.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";
import { cli, serve, storageEnv } from "../support/processes.js";

const IMPORTS = 'import { defineTask, defineTool } from "taskledger";\nimport { z } from "zod";\n';
const tool = (name, rest = "") => `defineTool({ name: "${name}", handler: () => "ok", ${rest} })`;

test("a bare folder serves every exported definition of every kind of module", async () => {
  const tools = tempFolder({
    "a.ts": `\ufeff${IMPORTS}import { word } from "./_words.js";\r\nenum Size { Big }\r\nconst n: number = await Promise.resolve(Size.Big);\r\nexport default defineTool({ name: "a", input: z.object({ x: z.string() }), handler: ({ x }) => word + x + n });\r\n`,
    "_words.ts": `${IMPORTS}import hi from "common"; export const word: string = hi(); export const hidden = ${tool("hidden")};`,
    "b.mts": `${IMPORTS}export const b = ${tool("b")}; export const c = defineTask({ name: "c", handler() {} }); export const other = 1;`,
    "deep/d.js": `${IMPORTS}export default ${tool("d")};`,
    "e.mjs": `${IMPORTS}export default [${tool("e")}, ${tool("f")}];`,
    "g.cjs": `const { defineTool } = require("taskledger"); module.exports = ${tool("g")};`,
    "h.cts": `${IMPORTS}export const h = ${tool("h")};`,
    "i.tsx": `${IMPORTS}export const i = ${tool("i")};`,
    "index.ts": 'export { b } from "./b.mts"; export { default } from "./deep/d.js";',
    "a.test.ts": "throw new Error('a test');",
    "types.d.ts": "declare const x: 1;",
    "node_modules/dep/index.js": "throw new Error('a dependency');",
    "node_modules/common/index.js": "module.exports = () => 'hi ';",
    "notes.md": "not code",
  });
  const client = await sdkClient((await startLedger({ tools, builtinTools: false })).url);

  expect((await client.listTools()).tools.map(({ name }) => name).sort()).toEqual([
    "a",
    "b",
    "c",
    "d",
    "e",
    "f",
    "g",
    "h",
    "i",
  ]);
  expect((await client.callTool({ name: "a", arguments: { x: "you" } })).content[0].text).toBe(
    "hi you0",
  );
});

test.each([
  ["a module that throws", 'throw new Error("no API key")', /bad\.ts: no API key/],
  ["a syntax error", "export default {", /bad\.ts:3:16: .*end of file/],
  ["a missing import", 'import "left-padding"', /bad\.ts: Cannot find module 'left-padding'/],
  [
    "a duplicate name",
    `export default ${tool("good")}`,
    /good\.ts: The tool "good" is already defined in .*bad\.ts/,
  ],
  [
    "a bad name",
    `export default ${tool("two words")}`,
    /bad\.ts: Invalid tool "two words": name: expected 1 to 128/,
  ],
  [
    "no handler",
    'export default defineTask({ name: "x" })',
    /bad\.ts: Invalid tool "x": handler: expected a function/,
  ],
  [
    "a misspelt option",
    'export default defineTask({ name: "x", handler() {}, timeout: 5 })',
    /bad\.ts: .*Unrecognized key: "timeout"/,
  ],
  [
    "a wrong number",
    'export default defineTask({ name: "x", handler() {}, retry: { maxAttempts: 0 } })',
    /bad\.ts: .*retry\.maxAttempts/,
  ],
  [
    "input that is no object",
    `export default ${tool("x", "input: z.string()")}`,
    /bad\.ts: The input of "x" must be an object/,
  ],
  [
    "input that JSON cannot hold",
    `export default ${tool("x", "input: z.object({ at: z.date() })")}`,
    /bad\.ts: The input of "x" cannot be published/,
  ],
])("%s stops the start, with the file and the cause", async (_, source, message) => {
  const tools = tempFolder({
    "bad.ts": IMPORTS + source,
    "good.ts": `${IMPORTS}export default ${tool("good")}`,
  });
  await expect(openLedger({ tools })).rejects.toThrow(message);
});

test("a folder that is missing, or has no tool, is refused", async () => {
  await expect(openLedger({ tools: `${tempFolder()}/missing` })).rejects.toThrow(
    /Cannot read the tools folder/,
  );
  await expect(openLedger({ tools: tempFolder({ "a.ts": "export const a = 1" }) })).rejects.toThrow(
    /No module in .* exports a tool/,
  );
});

test("a module needs no metadata, its outputSchema counts, and a near miss gets a warning", async () => {
  const tools = tempFolder({
    "add.ts": `${IMPORTS}import double from "./double"; import "./db";
      export const schema = { n: z.number() };
      export const outputSchema = { twice: z.number().max(10) };
      export default ({ n }) => (n === 1 ? double(n) : { twice: double(n) });`,
    "roll.ts": "export default () => 4;",
    "told.cjs": "exports.metadata = { description: 'Told' }; exports.default = () => 'told';",
    "all.ts": 'export * as told from "./told.cjs";',
    "double.ts": "export default (n) => n * 2;",
    "db.ts": "export const schema = { users: {} }; export default function connect() {}",
    "client.ts": "export default class Client {}",
    "named.ts": "export const metadata = { name: 'named' }; export function handler() {}",
    "plain.ts": "export default { name: 'plain', handler() {} };",
  });
  const server = await serve(tools, { ...(await storageEnv()), TASKLEDGER_BUILTIN_TOOLS: "false" });
  const client = await sdkClient(server.url);
  const add = (n) => client.callTool({ name: "add", arguments: { n } });

  expect((await client.listTools()).tools).toMatchObject([
    { name: "add", outputSchema: { properties: { twice: { type: "number" } } } },
    { name: "roll" },
    { name: "told", description: "Told" },
  ]);
  expect((await add(1)).structuredContent).toEqual({ twice: 2 });
  expect((await add(2)).structuredContent).toEqual({ twice: 4 });
  expect((await add(6)).content[0].text).toMatch(/does not match its output schema: twice/);
  expect(server.stderr.match(/\w+(?=\.ts looks like a tool)/g)).toEqual(["db", "named", "plain"]);
});

test("a lone function among defined tools is not published", async () => {
  const tools = tempFolder({
    "a.ts": `${IMPORTS}export default ${tool("a")}`,
    "reset.ts": "export default function reset() {}",
  });
  const client = await sdkClient((await startLedger({ tools, builtinTools: false })).url);
  expect((await client.listTools()).tools).toMatchObject([{ name: "a" }]);
});

test("an error is placed in the helper that threw it", async () => {
  const tools = tempFolder({ "a.ts": 'import "./_b"', "_b.ts": 'type A = 1;\n\nnew URL("");' });
  const { code, stderr } = await cli(["serve", tools]);
  expect(stderr).toMatch(/a\.ts: Invalid URL \(at .*_b\.ts:3:1\)/);
  expect(code).toBe(1);
});
