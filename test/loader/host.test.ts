// An application that embeds the ledger, in a process of its own so that no test runner is in the way.
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { freshStorage } from "../support/database.js";
import { tempFolder } from "../support/files.js";
import { spawnProgram } from "../support/processes.js";

const require = createRequire(import.meta.url);

// A tool can import each of these. Node alone finds none.
const TOOLS_ONLY = ["taskledger", "zod", "@/word", "./lib/word", "./lib/word.js"];

const HOST = `import { createRequire } from "node:module";
  import { openLedger } from ${JSON.stringify(pathToFileURL(require.resolve("taskledger")))};
  const require = createRequire(import.meta.url);
  const outcomeOf = (load) => Promise.resolve().then(load).then(() => "found", ({ code }) => code);
  const resolutions = () => Promise.all(${JSON.stringify(TOOLS_ONLY)}.flatMap((name) => [
    outcomeOf(() => import(name)),
    outcomeOf(() => require(name)),
  ]));

  const shared = require("./lib/shared.cjs");
  const cached = { ...require.cache };
  const before = [await resolutions(), Object.keys(require.extensions)];
  const storage = JSON.parse(process.argv[2]);
  const ledger = await openLedger({ ...storage, tools: "./tools", logLevel: "silent" });
  const after = [await resolutions(), Object.keys(require.extensions)];
  await ledger.close();

  console.log(JSON.stringify({
    before,
    after,
    shared,
    replaced: Object.keys(cached).filter((file) => require.cache[file] !== cached[file]),
    unasked: Object.keys(require.cache).filter((file) => /dist.(testing|adapters)/.test(file)),
    oneCopy: require("./lib/native/index.js").mark === (await import("./lib/native/index.js")).mark,
  }));`;

test.each(["module", "commonjs"])(
  "loading a tools folder leaves the resolution and require cache of a host of type %s alone",
  async (type) => {
    const cwd = tempFolder({
      "package.json": JSON.stringify({ type }),
      "tsconfig.json": '{ "compilerOptions": { "paths": { "@/*": ["./lib/*"] } } }',
      "host.mjs": HOST,
      "lib/word.ts": 'export const word: string = "hi";',
      "lib/shared.cjs": "module.exports = [];",
      "lib/native/package.json": '{ "type": "module" }',
      "lib/native/index.js": "export const mark = {};",
      "tools/a.ts": `import { defineTool } from "taskledger";
        import { z } from "zod";
        import { word } from "@/word";
        import shared from "../lib/shared.cjs";
        shared.push(z.string().parse(word));
        export default defineTool({ name: "a", handler() {} });`,
    });
    const host = spawnProgram(["host.mjs", JSON.stringify(await freshStorage())], { cwd });
    expect(await host.exited, host.stderr).toBe(0);

    const { before, after, ...rest } = JSON.parse(host.stdout);
    expect(before[0]).not.toContain("found");
    expect(after).toEqual(before);
    expect(rest).toEqual({ shared: ["hi"], replaced: [], unasked: [], oneCopy: true });
  },
);
