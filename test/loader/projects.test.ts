import { execFile } from "node:child_process";
import { realpathSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, relative } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { loadTools } from "../../dist/loader/load.js";
import { forgetModules, importedFiles } from "../../dist/loader/project.js";
import { sdkClient } from "../support/clients.js";
import { tempFolder } from "../support/files.js";
import { startLedger } from "../support/ledger.js";

const require = createRequire(import.meta.url);
const manifest = (type) => (type ? { "package.json": JSON.stringify({ type }) } : {});
const TYPES = ["module", "commonjs", undefined];

/** A tool that returns `expression` as JSON. */
const reporting = (imports, expression) => `import { defineTool } from "taskledger"; ${imports}
  export default defineTool({ name: "report", handler: async () => JSON.stringify(${expression}) });`;

async function report(project) {
  const { url } = await startLedger({ tools: join(project, "tools"), worker: false });
  const { content } = await (await sdkClient(url)).callTool({ name: "report" });
  return JSON.parse(content[0].text);
}

const PROJECT = {
  "tsconfig.json": `\ufeff{ // Comments and trailing commas are allowed here.\r\n "extends": "./base.json", }`,
  "base.json": JSON.stringify({
    compilerOptions: {
      paths: { "@/*": ["./lib/*"] },
      experimentalDecorators: true,
      useDefineForClassFields: false,
      jsx: "react",
      jsxFactory: "tag",
    },
  }),
  "node_modules/zod/index.js": `exports.z = require(${JSON.stringify(require.resolve("zod-3"))}).z;`,
  "node_modules/bundled/index.js": `class Client { static region() { return "eu"; } }
    Object.defineProperty(exports, "__esModule", { value: true });
    Object.defineProperty(exports, "Client", { enumerable: true, get: function () { return Client; } });`,
  "lib/data.json": '{ "size": 3 }',
  "lib/late.ts": "export enum Late { Yes = 1 }",
  "lib/view/index.tsx":
    "const tag = (name, _, text) => name + ':' + text; export const view = <b>hi</b>;",
  "lib/facts.ts": `import { z } from "zod";
    import { Client } from "bundled";
    import { view } from "@/view";
    import data from "./data.json";
    const columns: string[] = [];
    const column = (_: object, name: string) => { columns.push(name); };
    class User { @column email?: string; }
    const user = z.object({ name: z.string(), role: z.string().default("viewer") });
    export const facts = async (late = "late") => ({
      user: user.partial().parse({ name: "x" }),
      region: Client.region(),
      view, columns, data,
      fields: Object.keys(new User()),
      late: (await import("./" + late + ".js")).Late.Yes,
      file: new URL(import.meta.url).pathname.split("/").pop(),
    });`,
  "main.ts":
    'import { facts } from "@/facts"; facts().then((all) => console.log(JSON.stringify(all)));',
  "tools/report.ts": reporting('import { facts } from "@/facts";', "await facts()"),
};

test.each(TYPES)("a module behaves as under tsx, in a project of type %s", async (type) => {
  const cwd = tempFolder({ ...PROJECT, ...manifest(type) });
  const tsx = await promisify(execFile)(process.execPath, [require.resolve("tsx/cli"), "main.ts"], {
    cwd,
  });

  const facts = await report(cwd);
  expect(facts).toEqual(JSON.parse(tsx.stdout));
  expect(facts).toEqual({
    user: { name: "x" },
    region: "eu",
    view: "b:hi",
    columns: ["email"],
    data: { size: 3 },
    fields: [],
    late: 1,
    file: "facts.ts",
  });
});

test.each(TYPES)(
  "a project of type %s with nothing installed is lent what it needs",
  async (type) => {
    globalThis.ours = await import("taskledger");
    const imports = `import { LedgerError } from "taskledger";
    import * as adapters from "taskledger/adapters";
    import { tasks } from "taskledger/schema";
    import { z } from "zod";
    import { z as z3 } from "zod/v3";
    import { getTableName } from "drizzle-orm";
    import { pgTable } from "drizzle-orm/pg-core";`;
    const expression = `[LedgerError === globalThis.ours.LedgerError, Object.keys(adapters).length > 0,
    z.email().parse("a@example.com"), z3.number().parse(3), getTableName(pgTable("t", {})), getTableName(tasks)]`;
    const project = tempFolder({ ...manifest(type), "tools/a.ts": reporting(imports, expression) });

    expect(await report(project)).toEqual([true, true, "a@example.com", 3, "t", "tasks"]);
  },
);

test.each(TYPES)(
  "TypeScript may mix await, require and __dirname in a project of type %s",
  async (type) => {
    const project = tempFolder({
      ...manifest(type),
      "node_modules/only-esm/package.json": '{ "exports": { "import": "./index.mjs" } }',
      "node_modules/only-esm/index.mjs": "export const esm = true;",
      "lib/state.ts": "export const seen: string[] = [];",
      "lib/own.ts": "const __dirname = 'own'; export const own = __dirname;",
      "tools/a.ts": 'import { seen } from "../lib/state"; import "only-esm"; seen.push("a");',
      "tools/b.ts": reporting(
        'import { seen } from "../lib/state"; import { own } from "../lib/own"; seen.push(await "b");',
        '[seen, own, require("node:path").basename(__dirname)]',
      ),
    });
    expect(await report(project)).toEqual([["a", "b"], "own", "tools"]);
  },
);

test("a .cts file can import this package, as a tool and as a helper", async () => {
  const project = tempFolder({
    "lib/one.cts": 'import { z } from "taskledger"; export const one: number = z.int().parse(1);',
    "tools/a.cts":
      'import { defineTool } from "taskledger"; export default defineTool({ name: "a", handler() {} });',
    "tools/b.mts": reporting('import { one } from "../lib/one.cjs";', "one"),
  });
  expect(await report(project)).toBe(1);
});

test("a tool can give require an extension of its own", async () => {
  const project = tempFolder({
    "query.own": "select 1",
    "tools/a.cts": reporting(
      'require.extensions[".own"] = (module, file) => { module.exports = require("fs").readFileSync(file, "utf8"); };',
      'require("../query")',
    ),
  });
  expect(await report(project)).toBe("select 1");
});

test("a tsconfig.json that extends a missing package does not stop the start", async () => {
  const project = tempFolder({
    "tsconfig.json": '{ "extends": "@tsconfig/not-installed" }',
    "tools/a.ts": reporting("", "1"),
  });
  expect(await report(project)).toBe(1);
});

test.each(TYPES)(
  "a folder loads afresh, and tells its files, in a project of type %s",
  async (type) => {
    const project = realpathSync(
      tempFolder({
        ...manifest(type),
        "lib/name.ts": "export const name = ;",
        "lib/title.cjs": "exports.title = 'One';",
        "tools/a.ts": `import { defineTool } from "taskledger";
        import { title } from "../lib/title.cjs";
        import { name } from "../lib/name";
        export default defineTool({ name, title, handler() {} });`,
      }),
    );
    const load = async (files) => {
      for (const [path, text] of Object.entries(files)) writeFileSync(join(project, path), text);
      forgetModules();
      return [...(await loadTools(join(project, "tools"))).values()][0].listing;
    };

    await expect(load({})).rejects.toThrow(/name\.ts:1:20/);
    expect(
      importedFiles()
        .map((file) => relative(project, file))
        .sort(),
    ).toEqual(["lib/name.ts", "lib/title.cjs", "tools/a.ts"]);
    expect(await load({ "lib/name.ts": "export const name = 'one';" })).toMatchObject({
      name: "one",
      title: "One",
    });
    expect(
      await load({
        "lib/name.ts": "export const name = 'two';",
        "lib/title.cjs": "exports.title = 'Two';",
      }),
    ).toMatchObject({ name: "two", title: "Two" });
  },
);
