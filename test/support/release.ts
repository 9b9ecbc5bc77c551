import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "./spawn.js";

const COMMITS = { "0.1.0": "73a83ea", "0.2.0": "69e2f15" };

export const RELEASES = Object.keys(COMMITS);

/**
 * The folder of an earlier release, by default the last, built from git's history. Under node_modules it finds this
 * checkout's dependencies, so those that only it uses (jiti) must stay as dev dependencies.
 */
export function earlierRelease(version = RELEASES.at(-1)) {
  const commit = COMMITS[version];
  const folder = join(ROOT, "node_modules/.cache/taskledger-release", commit);
  if (existsSync(folder)) return folder;

  const draft = `${folder}.${process.pid}`;
  mkdirSync(draft, { recursive: true });
  const paths = ["package.json", "tsconfig.json", "src", "migrations"];
  try {
    execFileSync("git", ["archive", `--output=${draft}/source.tar`, commit, ...paths], {
      cwd: ROOT,
    });
  } catch (cause) {
    const message = `The upgrade tests need commit ${commit}. Run \`git fetch --unshallow\`.`;
    throw new Error(message, { cause });
  }
  execFileSync("tar", ["-xf", "source.tar"], { cwd: draft });
  execFileSync(join(ROOT, "node_modules/.bin/tsc"), ["--noCheck"], { cwd: draft });
  renameSync(draft, folder);
  return folder;
}

/** What a program imports from that release: "index", or "adapters/index". */
export function importRelease(version, entry = "index") {
  return import(join(earlierRelease(version), `dist/${entry}.js`));
}
