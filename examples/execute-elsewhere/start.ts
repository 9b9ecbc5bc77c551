// Runs the server and the outside worker, and stops both when either ends.
import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";

const at = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

const children = [
  [at("../../dist/cli/main.js"), "serve", at("tools")],
  [at("../../node_modules/.bin/jiti"), at("worker.ts")],
].map((args) => spawn(process.execPath, args, { stdio: "inherit" }));

function stop(): void {
  for (const child of children) if (!child.killed) child.kill();
}

process.on("SIGTERM", stop);
for (const child of children) {
  child.on("exit", (code) => {
    process.exitCode ||= code ?? 0;
    stop();
  });
}
