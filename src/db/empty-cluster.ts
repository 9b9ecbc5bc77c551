// Most of PGlite's first start goes to initdb, so `npm run build` runs that once and packs the result.
import * as fs from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join, sep } from "node:path";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";

const PACKED = new URL("empty-cluster.br", import.meta.url);

/** The archive is a line of these in JSON, and then each file's bytes. A folder has no size. */
type Entry = [path: string, size?: number];

export async function packEmptyCluster(): Promise<void> {
  const installedAt = fs.statSync(
    createRequire(import.meta.url).resolve("@electric-sql/pglite"),
  ).ctimeMs;
  if (fs.existsSync(PACKED) && fs.statSync(PACKED).mtimeMs > installedAt) return;

  // initdb would write this machine's time zone into the settings.
  process.env.TZ = "UTC";
  const { PGlite } = await import("@electric-sql/pglite");
  const folder = fs.mkdtempSync(join(tmpdir(), "taskledger-cluster-"));
  await (await PGlite.create(folder)).close();
  const contents: Buffer[] = [];
  const entries = (fs.readdirSync(folder, { recursive: true }) as string[])
    .sort()
    .map((path): Entry => {
      const name = path.replaceAll(sep, "/");
      if (fs.statSync(join(folder, path)).isDirectory()) return [name];
      const content = fs.readFileSync(join(folder, path));
      contents.push(content);
      return [name, content.length];
    });
  fs.rmSync(folder, { recursive: true });

  const archive = Buffer.concat([Buffer.from(`${JSON.stringify(entries)}\n`), ...contents]);
  // The window is wide enough to see that the cluster's three databases are alike.
  const params = { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 };
  fs.writeFileSync(PACKED, brotliCompressSync(archive, { params }));
}

/** Each path, with its content unless it is a folder. After a build by `tsc` alone, none. */
export function* readEmptyCluster(): Generator<[path: string, content?: Buffer]> {
  if (!fs.existsSync(PACKED)) return;
  const archive = brotliDecompressSync(fs.readFileSync(PACKED), { chunkSize: 2 ** 20 });
  let offset = archive.indexOf("\n") + 1;
  for (const [path, size] of JSON.parse(archive.toString("utf8", 0, offset)) as Entry[]) {
    yield size === undefined ? [path] : [path, archive.subarray(offset, offset + size)];
    offset += size ?? 0;
  }
}

/** Leaves alone a folder that exists. In one that it leaves empty, PGlite runs initdb itself. */
export function unpackEmptyCluster(folder: string): void {
  if (fs.existsSync(folder)) return;
  // Renamed when it is whole, so that a kill leaves no half of a cluster.
  const draft = `${folder}.draft`;
  fs.rmSync(draft, { recursive: true, force: true });
  fs.mkdirSync(draft, { mode: 0o700 });
  for (const [path, content] of readEmptyCluster()) {
    if (content) fs.writeFileSync(join(draft, path), content);
    else fs.mkdirSync(join(draft, path));
  }
  fs.renameSync(draft, folder);
}
