// Imports a project's modules with no build.
import { realpathSync } from "node:fs";
import { createRequire, register } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { MessageChannel, receiveMessageOnPort } from "node:worker_threads";
import { LedgerError, messageOf } from "../errors.js";
import type { Log } from "../log.js";
import { fragmentOf, type Import, isProjectFile } from "./hooks.js";
import { lendToRequire } from "./lend.js";
import { dropTsx, useTsx } from "./tsx.js";

export interface Imported {
  file: string;
  exports: Record<string, unknown>;
  /** Whether another of the project's modules imports it. */
  isHelper: boolean;
}

const require = createRequire(import.meta.url);
const { cache } = require;
const entries = new Set<string>();
const helpers = new Set<string>();
const missing = new Set<string>();
const esmFolders = new Set<string>();
let edition = 0;

const { port1: fromHooks, port2 } = new MessageChannel();
let turn: Promise<unknown> = Promise.resolve();
let hooked: Promise<void> | undefined;

/** Imports `files` as part of the project that holds `folder`, after any load under way. */
export function importFiles(folder: string, files: string[], log?: Log): Promise<Imported[]> {
  const done = turn.then(async () => {
    hooked ??= hook();
    await hooked;
    await useTsx(resolve(folder), log);
    return importAll(resolve(folder), files);
  });
  turn = done.catch(() => {});
  return done;
}

/** The project's own files that have been imported, also by a load that failed. */
export function importedFiles(): string[] {
  readHooks();
  return [...new Set([...entries, ...helpers])];
}

/** Where the project's imports were looked for and not found. */
export function missingPaths(): string[] {
  readHooks();
  return [...missing];
}

/** Makes the next load run the project's own files afresh. Packages stay as they are. */
export function forgetModules(): void {
  for (const file of importedFiles()) delete cache[file];
  for (const set of [entries, helpers, missing, esmFolders]) set.clear();
  edition++;
  turn = turn.then(dropTsx);
}

async function hook(): Promise<void> {
  await lendToRequire((path, importer, found) => {
    if (isProjectFile(path) && isProjectFile(importer)) note({ path, found });
  });
  register("./hooks.js", import.meta.url, { data: port2, transferList: [port2] });
}

function readHooks(): void {
  for (let next = receiveMessageOnPort(fromHooks); next; next = receiveMessageOnPort(fromHooks)) {
    note(next.message);
  }
}

function note({ path, found }: Import): void {
  (found ? helpers : missing).add(path);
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
  readHooks();
  return modules.map((module) => ({ ...module, isHelper: helpers.has(realpathSync(module.file)) }));
}

async function importFile(file: string, asEsm: boolean): Promise<Imported["exports"]> {
  entries.add(file);
  if (/\.c[jt]s$/.test(file)) return exportsOf(require(file));
  const namespace = await import(pathToFileURL(file).href + fragmentOf(edition, asEsm));
  const commonJs = cache[file]?.exports;
  if (commonJs === undefined || commonJs !== namespace.default) return namespace;
  // Node shows only those exports of CommonJS that it can tell from the source.
  return exportsOf(commonJs);
}

function exportsOf(commonJs: Imported["exports"]): Imported["exports"] {
  return commonJs?.__esModule ? commonJs : { default: commonJs, ...commonJs };
}

/** Without `"type": "module"` a file runs as CommonJS, which cannot do all that its author may. */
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
