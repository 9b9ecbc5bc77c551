// PGlite starts Postgres with fsync off, and its file system answers fsync without doing it.
import { fsyncSync } from "node:fs";
import { open, readdir } from "node:fs/promises";
import { join } from "node:path";
import type { PGliteOptions } from "@electric-sql/pglite";
import pLimit from "p-limit";
import { startParams } from "./pglite-params.js";

/** What is used here of Emscripten's NODEFS, for which PGlite has no types. */
interface NodeFs {
  stream_ops: { fsync?(stream: { nfd: number }): number };
  tryFSOperation(operation: () => void): void;
}

/** The options under which a commit in this folder returns only once it is on the disk. */
export async function flushingOptions(cluster: string): Promise<PGliteOptions> {
  const { NodeFS } = await import("@electric-sql/pglite/nodefs");

  class FlushingFS extends NodeFS {
    override init(...[db, options]: Parameters<InstanceType<typeof NodeFS>["init"]>) {
      return super.init(db, { ...options, preRun: [...(options.preRun ?? []), addFsync] });
    }
  }
  return {
    fs: new FlushingFS(cluster),
    startParams: [
      ...(await startParams()).filter((param) => param !== "-F"),
      // Emscripten's fdatasync, the default, never reaches the file system.
      ...["-c", "wal_sync_method=fsync", "-c", "fsync=on", "-c", "synchronous_commit=on"],
    ],
  };
}

function addFsync(module: unknown): void {
  const { NODEFS } = module as { NODEFS: NodeFs };
  NODEFS.stream_ops.fsync = ({ nfd }) => {
    NODEFS.tryFSOperation(() => flushDescriptor(nfd));
    return 0;
  };
}

function flushDescriptor(descriptor: number): void {
  try {
    fsyncSync(descriptor);
  } catch (error) {
    // Windows cannot flush a folder, or a file that is open only for reading.
    if (process.platform !== "win32" || (error as NodeJS.ErrnoException).code !== "EPERM")
      throw error;
  }
}

/** For a folder, this makes its list of entries durable, and not their contents. */
export async function flush(path: string, isFile = false): Promise<void> {
  if (!isFile && process.platform === "win32") return;
  const handle = await open(path, isFile ? "r+" : "r");
  await handle.sync().finally(() => handle.close());
}

export async function flushTree(folder: string): Promise<void> {
  const entries = await readdir(folder, { recursive: true, withFileTypes: true });
  await pLimit(16).map(entries, (entry) =>
    flush(join(entry.parentPath, entry.name), entry.isFile()),
  );
  await flush(folder);
}
