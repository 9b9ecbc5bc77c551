import { spawnSync } from "node:child_process";
import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempFolder } from "../support/files.js";
import { reaches, startLedger } from "../support/ledger.js";
import { ROOT } from "../support/spawn.js";
import { BLOCKS, read } from "./pages.js";

const TYPESCRIPT = BLOCKS.filter(({ language }) => language === "ts");

/** The blocks that begin with a file's name are whole tools, which other blocks can import. */
const TOOL_FILES = Object.fromEntries(
  TYPESCRIPT.flatMap(({ code }) => {
    const [, path] = /^\/\/ (tools\/\S+)\n/.exec(code) ?? [];
    return path ? [[path, code]] : [];
  }),
);

test("every TypeScript block of the manual compiles under strict", () => {
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: "nodenext",
    moduleDetection: "force",
    skipLibCheck: true,
    types: ["node"],
  };
  // Each is named after its page and moved down to its line there, so that an error says where it is.
  const blocks = TYPESCRIPT.map(({ page, line, code }) => [
    `tools/${page.replaceAll("/", "-")}-${line}.ts`,
    "\n".repeat(line - 1) + code,
  ]);
  const project = tempFolder({
    ...TOOL_FILES,
    ...Object.fromEntries(blocks),
    "assumed.ts": read("test/docs/assumed.ts"),
    "package.json": read("package.json"),
    "tsconfig.json": JSON.stringify({ compilerOptions, include: ["assumed.ts", "tools"] }),
  });
  for (const name of ["dist", "node_modules"]) symlinkSync(join(ROOT, name), join(project, name));

  const tsc = spawnSync(join(ROOT, "node_modules/.bin/tsc"), { cwd: project, encoding: "utf8" });
  expect(blocks).not.toEqual([]);
  expect({ status: tsc.status, errors: tsc.stdout }).toEqual({ status: 0, errors: "" });
});

test("the manual's whole tools run as their pages say", async () => {
  const ledger = await startLedger({ tools: join(tempFolder(TOOL_FILES), "tools") });
  const contentOf = async (id) => (await ledger.wait(id)).result.content[0];

  const report = await ledger.submit("report", { month: "2026-11" });
  await reaches(ledger, report, { status: "input_required" });
  const [, sales] = /Publish (\d+) sales/.exec((await ledger.get(report)).statusMessage);
  await ledger.answer(report, "approve", { action: "accept", content: { confirm: true } });
  expect((await contentOf(report)).text).toBe(`Published ${sales}`);

  const notes = await ledger.submit("notes");
  for (const text of ["Buy milk", "done"]) await ledger.send(notes, { text });
  expect((await contentOf(notes)).text).toBe("Buy milk");

  const refund = await ledger.submit("refund", { amount: 40 });
  await reaches(ledger, refund, { phase: "waiting for an answer" });
  await ledger.answer(refund, "ok", { action: "accept", content: {} }, { by: "bob" });
  expect((await contentOf(refund)).text).toBe("Approved by bob");

  const rows = await ledger.submit("export_rows", { rows: 2 });
  expect(await contentOf(rows)).toMatchObject({ name: "squares.csv", size: 8 });
});

test("no block of code escapes the checks", () => {
  // test/operator/psql.test.ts runs the SQL of that page.
  const unchecked = BLOCKS.filter(({ page, language }) =>
    language === "sql"
      ? page !== "docs/psql.md"
      : /^(typescript|tsx|m?js|javascript)$/.test(language),
  );
  expect(unchecked).toEqual([]);
  for (const { code } of BLOCKS.filter(({ language }) => language === "json"))
    expect(() => JSON.parse(code), code).not.toThrow();
});
