import { onTestFinished } from "vitest";
import { CLI, spawnNode, started } from "./spawn.js";

/** A command of the CLI, which is killed when the running test ends. */
export function spawnCli(args, options) {
  const handle = spawnNode([CLI, ...args], options);
  onTestFinished(() => handle.kill());
  return handle;
}

/** Runs a command to its end. */
export async function cli(args, { input = "", ...options } = {}) {
  const handle = spawnCli(args, options);
  handle.child.stdin.end(input);
  const code = await handle.exited;
  return { code, stdout: handle.stdout, stderr: handle.stderr };
}

export function serve(tools, env, ...flags) {
  return started(spawnCli(["serve", tools, ...flags], { env: { PORT: "0", ...env } }));
}

export function work(tools, env, ...flags) {
  return started(spawnCli(["worker", tools, ...flags], { env }));
}
