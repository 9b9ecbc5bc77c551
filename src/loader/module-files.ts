import { readdir, stat } from "node:fs/promises";
import { join } from "node:path";

const MODULE = /\.([cm]?[jt]s|[jt]sx)$/;
// Hidden and private names, dependencies, type declarations and tests.
const SKIPPED = /^[._]|^node_modules$|\.(d|test|spec)\.[cm]?[jt]sx?$/;

/** The files under a tools folder that may hold tools, in the order in which they load. */
export async function moduleFiles(folder: string): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(folder, { withFileTypes: true })) {
    if (SKIPPED.test(entry.name)) continue;
    const path = join(folder, entry.name);
    const target = entry.isSymbolicLink() ? await stat(path).catch(() => entry) : entry;
    if (target.isDirectory()) files.push(...(await moduleFiles(path)));
    else if (MODULE.test(entry.name)) files.push(path);
  }
  return files.sort();
}
