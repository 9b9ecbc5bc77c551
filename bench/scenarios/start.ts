import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { earlierRelease } from "../../test/support/release.js";
import { CLI, ROOT, spawnNode, started } from "../../test/support/spawn.js";
import { report } from "../harness.js";

/** The first `npm start` until it is ready, and two short commands, beside release 0.1.0. */
export async function start(harness) {
  const clis = { current: CLI, first: join(earlierRelease("0.1.0"), "dist/cli/main.js") };
  const { url } = await harness.serve((await harness.database()).url);

  async function firstStart(cli) {
    const cwd = mkdtempSync(join(tmpdir(), "taskledger-start-"));
    harness.defer(() => rmSync(cwd, { recursive: true }));
    cpSync(join(ROOT, "examples/tools"), join(cwd, "tools"), { recursive: true });
    writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
    const began = performance.now();
    // Both loaders cache what they compile under TMPDIR, and a first start finds nothing there.
    const server = spawnNode([cli, "serve", "--port", "0"], { cwd, env: { TMPDIR: cwd } });
    try {
      await started(server);
      return performance.now() - began;
    } finally {
      await server.kill();
    }
  }

  async function command(cli, ...args) {
    const began = performance.now();
    const run = spawnNode([cli, ...args]);
    if ((await run.exited) !== 0) throw new Error(run.stderr);
    return performance.now() - began;
  }

  for (const [what, measure, atMost] of [
    ["first start", firstStart, 0.5],
    ["--help", (cli) => command(cli, "--help"), 0.5],
    ["ls", (cli) => command(cli, "ls", "--url", url), 0.75],
  ]) {
    const ms = await harness.interleave("ms", {
      [what]: () => measure(clis.current),
      [`${what}, release 0.1.0`]: () => measure(clis.first),
    });
    report(`${what}, of release 0.1.0's time`, ms[what] / ms[`${what}, release 0.1.0`], {
      atMost,
    });
  }
}
