// Imports a project's modules with no build.
import { existsSync, realpathSync } from "node:fs";
import { createRequire, register } from "node:module";
import { dirname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { MessageChannel } from "node:worker_threads";
import pLimit from "p-limit";
import { LedgerError, messageOf } from "../errors.js";
import type { Log } from "../log.js";
import { ImportGraph } from "./import-graph.js";
import type { HookPorts } from "./import-hooks.js";
import { hookRequire } from "./require-hooks.js";

export interface Imported {
  file: string;
  exports: Record<string, unknown>;
  /** Whether another of the project's modules imports it. */
  isHelper: boolean;
}

const require = createRequire(import.meta.url);
const graphChannel = new MessageChannel();
const graph = new ImportGraph(graphChannel.port1);
const oneAtATime = pLimit(1);
const esmFolders = new Set<string>();
let reloads = 0;
let configureHooks: ((tsconfig: string | undefined) => void) | undefined;
/** The hooks follow one tsconfig.json at a time. */
let applied: { tsconfig: string | undefined } | undefined;

/** Imports `files` as part of the project that holds `folder`, after any load under way. */
export function importFiles(folder: string, files: string[], log?: Log): Promise<Imported[]> {
  return oneAtATime(() => {
    useTsconfigOf(resolve(folder), log);
    return importAll(resolve(folder), files);
  });
}

/** The project's own files that have been imported, also by a load that failed. */
export function importedFiles(): string[] {
  return [...new Set([...graph.paths("entry"), ...graph.paths("helper")])];
}

/** Where the project's imports were looked for and not found. */
export function missingPaths(): string[] {
  return [...graph.paths("missing")];
}

/** For `serve --watch`: the next load runs the project's own files again, but not its packages. */
export function forgetModules(): void {
  // This is Node's only way to reload CommonJS. ESM gets a new URL instead.
  for (const file of importedFiles()) delete require.cache[file];
  reloads++;
  graph.reset();
  esmFolders.clear();
  applied = undefined;
}

function useTsconfigOf(folder: string, log?: Log): void {
  const tsconfig = process.env.TSX_TSCONFIG_PATH ?? findTsconfig(folder);
  if (applied && applied.tsconfig === tsconfig) return;
  configureHooks ??= installHooks();
  try {
    configureHooks(tsconfig);
  } catch (error) {
    // For example, it extends a dev dependency that production lacks. tsx also goes on without it.
    log?.warn(`${tsconfig} cannot be read, so its settings do not apply: ${messageOf(error)}`);
    configureHooks(undefined);
  }
  applied = { tsconfig };
}

function findTsconfig(folder: string): string | undefined {
  const file = join(folder, "tsconfig.json");
  if (existsSync(file)) return file;
  return dirname(folder) === folder ? undefined : findTsconfig(dirname(folder));
}

function installHooks(): (tsconfig: string | undefined) => void {
  const tsconfigs = new MessageChannel();
  const data: HookPorts = { graph: graphChannel.port2, tsconfigs: tsconfigs.port2 };
  register("./import-hooks.js", import.meta.url, { data, transferList: Object.values(data) });
  const configureRequire = hookRequire(graph);
  return (tsconfig) => {
    configureRequire(tsconfig);
    tsconfigs.port1.postMessage(tsconfig);
  };
}

async function importAll(folder: string, files: string[]): Promise<Imported[]> {
  const asEsm = esmFolders.has(folder);
  const modules: Omit<Imported, "isHelper">[] = [];
  for (const file of files) {
    try {
      modules.push({ file, exports: await importFile(realpathSync(file), asEsm) });
    } catch (cause) {
      if (asEsm || !needsEsm(cause)) {
        throw new LedgerError("invalid", `${file}: ${describeFailure(cause)}`, { cause });
      }
      // All of them, or a module that two tools import would exist once in each format.
      esmFolders.add(folder);
      return importAll(folder, files);
    }
  }
  const helpers = graph.paths("helper");
  return modules.map((module) => ({ ...module, isHelper: helpers.has(realpathSync(module.file)) }));
}

async function importFile(file: string, asEsm: boolean): Promise<Imported["exports"]> {
  graph.addEntry(file);
  if (/\.c[jt]s$/.test(file)) return exportsOf(require(file));
  const namespace = await import(pathToFileURL(file).href + fragmentOf(asEsm));
  const commonJs = require.cache[file]?.exports;
  if (commonJs === undefined || commonJs !== namespace.default) return namespace;
  // The namespace has only those CommonJS exports that Node can detect statically.
  return exportsOf(commonJs);
}

/**
 * Node caches ESM by URL, so a new fragment loads a module again. The first load has none, so that
 * an application and its tools share the modules that both import.
 */
function fragmentOf(asEsm: boolean): string {
  return reloads > 0 || asEsm ? `#taskledger=${reloads}${asEsm ? "-esm" : ""}` : "";
}

function exportsOf(commonJs: Imported["exports"]): Imported["exports"] {
  return commonJs?.__esModule ? commonJs : { default: commonJs, ...commonJs };
}

/** Whether a file failed only because it ran as CommonJS, as with top-level await. */
function needsEsm(error: unknown): boolean {
  const { code = "" } = Object(error) as NodeJS.ErrnoException;
  return (
    /^ERR_REQUIRE_|^ERR_PACKAGE_PATH_NOT_EXPORTED$/.test(code) ||
    messageOf(error).includes("Top-level await is currently not supported")
  );
}

/** The message, with the place in the project's own code where the stack has one. */
function describeFailure(error: unknown): string {
  const message = messageOf(error).replace(/^Transform failed with .*\n/, "");
  const frames = String(Object(error).stack).matchAll(
    /^ {4}at (?:.*? \(|async )?(.+?)(?:[?#].*)?(:\d+:\d+)\)?$/gm,
  );
  const known = new Set(importedFiles());
  for (const [, where = "", position] of frames) {
    const file = where.startsWith("file:") ? fileURLToPath(where) : where;
    if (known.has(file)) return `${message} (at ${file}${position})`;
  }
  return message;
}
