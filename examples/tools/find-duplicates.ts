import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readdir, realpath, stat } from "node:fs/promises";
import { isAbsolute, join, relative, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { defineTask, json, NonRetryableError, z } from "taskledger";

const ROOT = process.env.FIND_DUPLICATES_ROOT ?? ".";

export default defineTask({
  name: "find_duplicates",
  description: "Finds files with the same content under a folder",
  input: z.object({ path: z.string().default(".").describe("A folder, relative to the root") }),
  output: z.object({
    files: z.number(),
    wastedBytes: z.number(),
    duplicates: z.array(
      z.object({ sha256: z.string(), bytes: z.number(), paths: z.array(z.string()) }),
    ),
    unreadable: z.array(z.string()),
  }),
  annotations: { readOnlyHint: true },
  taskSupport: "optional",

  async handler({ path }, ctx) {
    const folder = await confine(path);
    const unreadable: string[] = [];
    const files = await filesUnder(folder, "", unreadable, ctx.signal);
    const groups = new Map<string, { sha256: string; bytes: number; paths: string[] }>();

    for (const [done, file] of files.entries()) {
      ctx.signal.throwIfAborted();
      await ctx.progress({
        progress: done,
        total: files.length,
        message: `Hashed ${done} of ${files.length} files`,
      });
      try {
        const hash = createHash("sha256");
        await pipeline(createReadStream(join(folder, file)), hash, { signal: ctx.signal });
        const sha256 = hash.digest("hex");
        const group = groups.get(sha256) ?? {
          sha256,
          bytes: (await stat(join(folder, file))).size,
          paths: [],
        };
        group.paths.push(file);
        groups.set(sha256, group);
      } catch {
        unreadable.push(file);
      }
    }

    const waste = ({ bytes, paths }: { bytes: number; paths: string[] }): number =>
      bytes * (paths.length - 1);
    const duplicates = [...groups.values()]
      .filter(({ paths }) => paths.length > 1)
      .sort((a, b) => waste(b) - waste(a));
    const wastedBytes = duplicates.reduce((sum, group) => sum + waste(group), 0);
    return json({ files: files.length, wastedBytes, duplicates, unreadable });
  },
});

/** Links are resolved first, so that none leads out. Outside and absent look the same. */
async function confine(path: string): Promise<string> {
  const root = await realpath(ROOT);
  const folder = await realpath(resolve(root, path)).catch(() => undefined);
  const way = folder === undefined ? ".." : relative(root, folder);
  if (
    folder &&
    way.split(sep)[0] !== ".." &&
    !isAbsolute(way) &&
    (await stat(folder)).isDirectory()
  )
    return folder;
  throw new NonRetryableError(`${JSON.stringify(path)} is not a folder inside the root`);
}

/** Regular files only: links are not followed. */
async function filesUnder(
  base: string,
  folder: string,
  unreadable: string[],
  signal: AbortSignal,
): Promise<string[]> {
  signal.throwIfAborted();
  const entries = await readdir(join(base, folder), { withFileTypes: true }).catch(() => {
    unreadable.push(folder);
    return [];
  });
  const found: string[][] = [];
  for (const entry of entries) {
    const path = join(folder, entry.name);
    if (entry.isFile()) found.push([path]);
    if (entry.isDirectory()) found.push(await filesUnder(base, path, unreadable, signal));
  }
  return found.flat().sort();
}
