// Most of PGlite's first start is initdb, so `npm run build` runs that once and saves the result.
import { existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { brotliCompressSync, brotliDecompressSync, constants } from "node:zlib";

const PACKED = new URL("empty-cluster.tar.br", import.meta.url);

export async function packEmptyCluster(): Promise<void> {
  const installed = statSync(createRequire(import.meta.url).resolve("@electric-sql/pglite"));
  if (existsSync(PACKED) && statSync(PACKED).mtimeMs > installed.ctimeMs) return;

  // initdb would write this machine's time zone into the settings.
  process.env.TZ = "UTC";
  const { PGlite } = await import("@electric-sql/pglite");
  const db = await PGlite.create();
  const tar = await db.dumpDataDir("none");
  await db.close();
  // Brotli, not PGlite's gzip: its wide window can exploit that the three databases are alike.
  const params = { [constants.BROTLI_PARAM_QUALITY]: 5, [constants.BROTLI_PARAM_LGWIN]: 24 };
  writeFileSync(PACKED, brotliCompressSync(await tar.arrayBuffer(), { params }));
}

/** For PGlite's `loadDataDir`. After a build by `tsc` alone there is none, and PGlite runs initdb. */
export function readEmptyCluster(): Blob | undefined {
  if (!existsSync(PACKED)) return undefined;
  return new Blob([brotliDecompressSync(readFileSync(PACKED), { chunkSize: 2 ** 20 })]);
}
