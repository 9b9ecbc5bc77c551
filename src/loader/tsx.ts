// Makes Node run TypeScript as `tsx` does, by the tsconfig.json of a project.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { register as registerRequire } from "tsx/cjs/api";
import { register as registerImport } from "tsx/esm/api";
import { messageOf } from "../errors.js";
import type { Log } from "../log.js";

/** Node's hooks serve the whole process, so they follow one tsconfig.json at a time. */
let current: { tsconfig: string | undefined; unregister(): Promise<void> } | undefined;

export async function useTsx(folder: string, log?: Log): Promise<void> {
  const tsconfig = process.env.TSX_TSCONFIG_PATH ?? findTsconfig(folder);
  if (current && current.tsconfig === tsconfig) return;
  await dropTsx();
  try {
    current = { tsconfig, unregister: register(tsconfig) };
  } catch (error) {
    // Such as one that extends a dev dependency, in a production install. tsx goes on too.
    log?.warn(`${tsconfig} cannot be read, so its settings do not apply: ${messageOf(error)}`);
    current = { tsconfig, unregister: register(undefined) };
  }
}

export async function dropTsx(): Promise<void> {
  await current?.unregister();
  current = undefined;
}

function findTsconfig(folder: string): string | undefined {
  const file = join(folder, "tsconfig.json");
  if (existsSync(file)) return file;
  return dirname(folder) === folder ? undefined : findTsconfig(dirname(folder));
}

function register(tsconfig: string | undefined): () => Promise<void> {
  const { env } = process;
  let unregisterRequire: () => void;
  try {
    // The hook for `require` takes its tsconfig.json only from the environment.
    process.env = { ...env, TSX_TSCONFIG_PATH: tsconfig };
    unregisterRequire = registerRequire();
  } finally {
    process.env = env;
  }
  const unregisterImport = registerImport({ tsconfig });
  return () => {
    unregisterRequire();
    return unregisterImport();
  };
}
