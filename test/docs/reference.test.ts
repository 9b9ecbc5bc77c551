import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { PHASES } from "../../dist/operator/filter.js";
import { settingsIn } from "../../dist/settings.js";
import { startLedger } from "../support/ledger.js";
import { ROOT } from "../support/spawn.js";
import { read } from "./pages.js";

/** The page must have each name, whole, in its text or its code. */
function expectListed(page, names) {
  const text = read(`docs/${page}`);
  const has = (name) => new RegExp(`[\`\\s]${name}[\`\\s(]`).test(text);
  expect(names).not.toEqual([]);
  expect(
    names.filter((name) => !has(name)),
    page,
  ).toEqual([]);
}

const matches = (text, pattern) => [...text.matchAll(pattern)].map(([, name]) => name);

test("the manual lists every setting", () => {
  const names = [];
  settingsIn(new Proxy({}, { get: (_, name) => void names.push(name) }));
  expectListed("settings.md", names);
});

test("the manual lists every command and flag", async () => {
  const namesIn = (command, prefix = "") => [
    prefix + command.name(),
    ...command.options.map(({ long }) => long),
    ...command.commands.flatMap((each) => namesIn(each, `${command.name()} `)),
  ];
  const names = [];
  for (const file of readdirSync(join(ROOT, "src/cli"))) {
    const name = file.replace(".ts", "");
    if (!read(`src/cli/${file}`).includes(`export const ${name}Command`)) continue;
    names.push(...namesIn((await import(join(ROOT, `dist/cli/${name}.js`)))[`${name}Command`]));
  }
  expectListed("cli.md", names);
});

test("the manual lists every export, operation, route and metric", async () => {
  const { url, ...ledger } = await startLedger({ worker: false });
  const entries = Object.values(JSON.parse(read("package.json")).exports);
  const modules = await Promise.all(entries.map((entry) => import(join(ROOT, entry.default))));
  expectListed("library.md", [ledger, ...modules].flatMap(Object.keys));

  const routes = ledger.app.routes.filter(({ path }) => /^\/api\/[^*]+$/.test(path));
  expectListed(
    "api.md",
    routes.map(({ method, path }) => `${method} ${path}`),
  );

  const metrics = await (await fetch(`${url}/metrics`)).text();
  expectListed("monitoring.md", matches(metrics, /^# TYPE taskledger_(\w+)/gm));
});

test("the manual lists every public SQL function and view, and every phase", () => {
  const names = matches(
    read("sql/schema.sql"),
    /^CREATE (?:FUNCTION|VIEW) taskledger\.([a-z]\w*)/gm,
  );
  expectListed("psql.md", [...names, ...PHASES]);
});
