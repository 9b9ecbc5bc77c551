// Real processes of the built package. Scripts outside vitest use this too.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const CLI = join(ROOT, "dist/cli/main.js");

/**
 * For the processes of tests, which are too short-lived to gain from V8's optimizing compilers.
 * Those take over a tenth of the suite's CPU time. Benchmarks and long chaos runs keep them.
 */
export const NO_OPTIMIZING = ["--no-opt", "--liftoff-only"];

/** Neither the developer's settings nor their .env file reach the process. */
export function spawnNode(args, { env = {}, cwd = tmpdir() } = {}) {
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(TASKLEDGER_|DATABASE_URL$|PORT$|HOST$)/.test(name),
  );
  const child = spawn(process.execPath, args, {
    cwd,
    env: { ...Object.fromEntries(inherited), ...env },
  });
  const handle = {
    child,
    stdout: "",
    stderr: "",
    /** The exit code, or null after a fatal signal. */
    exited: once(child, "close").then(([code]) => code),
    kill(signal = "SIGKILL") {
      child.kill(signal);
      return handle.exited;
    },
    /** The match, once standard output has one. */
    printed: (pattern) =>
      new Promise((resolve, reject) => {
        const look = () => pattern.test(handle.stdout) && resolve(handle.stdout.match(pattern));
        child.stdout.on("data", look);
        look();
        handle.exited.then((code) => reject(new Error(`Exited with ${code}:\n${handle.stderr}`)));
      }),
    /** The structured log. */
    logs: () =>
      handle.stderr
        .split("\n")
        .filter((line) => /^\{.*\}$/.test(line))
        .map((line) => JSON.parse(line)),
  };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      handle[name] += text;
    });
  }
  return handle;
}

/** Waits for the banner of `serve` or `worker`. A server gains `url`, its origin. */
export async function started(handle) {
  const [, url] = await handle.printed(/taskledger is (?:listening on (\S+)\/mcp|working)/);
  return Object.assign(handle, { url });
}
