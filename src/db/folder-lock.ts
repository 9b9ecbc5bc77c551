import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, realpath, rm, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { LedgerError } from "../errors.js";

/**
 * Locks a folder against other processes, and returns the function that unlocks it.
 *
 * The lock is a listening socket, which the kernel closes however its process dies. A pid file
 * would not do: pids are reused, and mean nothing between containers that share a volume.
 */
export async function lockFolder(folder: string): Promise<() => Promise<void>> {
  await mkdir(folder, { recursive: true });
  const name = `lock-${randomBytes(6).toString("hex")}`;
  const server = createServer((socket) => socket.destroy()).unref();
  const unlock = async (): Promise<void> => {
    server.close();
    await rm(join(folder, name), { force: true });
  };
  const inUse = new LedgerError(
    "conflict",
    `Another process is using ${folder}. The embedded database serves one process: stop the other, or set DATABASE_URL.`,
  );

  if (process.platform === "win32") {
    const pipe = createHash("sha256")
      .update(await realpath(folder))
      .digest("hex");
    await once(server.listen(`\\\\.\\pipe\\taskledger-${pipe}`), "listening").catch(() => {
      throw inUse;
    });
    return unlock;
  }

  // A socket's path holds about 100 bytes, so the folder is reached through a short link.
  const scratch = await mkdtemp(join(tmpdir(), "tl-"));
  const link = join(scratch, "d");
  try {
    await symlink(folder, link);
    // Listen first, so that if two processes start together, at least one sees the other.
    await once(server.listen(join(link, name)), "listening");
    for (const other of await readdir(folder)) {
      if (!other.startsWith("lock-") || other === name) continue;
      if (await answers(join(link, other))) {
        await unlock();
        throw inUse;
      }
      await rm(join(folder, other), { force: true });
    }
  } finally {
    await rm(scratch, { recursive: true });
  }
  return unlock;
}

function answers(path: string): Promise<boolean> {
  const socket = connect(path);
  return once(socket, "connect")
    .then(
      () => true,
      (error: NodeJS.ErrnoException) => error.code !== "ECONNREFUSED" && error.code !== "ENOENT",
    )
    .finally(() => socket.destroy());
}
