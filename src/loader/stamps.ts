// What a tools folder's code depends on, and the state of each such file.
import { readdir, stat } from "node:fs/promises";
import { dirname, join, parse, resolve } from "node:path";
import { moduleFiles } from "./module-files.js";
import { importedFiles, missingPaths } from "./project.js";

/** By path. A stamp changes whenever its file is written, replaced, made or removed. */
export type Stamps = Map<string, string>;

/** One stamp for each file, one for the folder's listing, and one for each missing import. */
export async function readStamps(folder: string, withMissing: boolean): Promise<Stamps> {
  const modules = await moduleFiles(folder).catch(() => []);
  const files = [...modules, ...importedFiles(), ...settingsFiles(resolve(folder))];
  return new Map([
    [folder, modules.join()],
    ...(await Promise.all([
      ...files.map(async (file) => [file, await stampOf(file)] as const),
      ...(withMissing ? missingPaths() : []).map(
        async (path) => [`missing ${path}`, await stampOfLike(path)] as const,
      ),
    ])),
  ]);
}

/** A path in only one of the maps is not a change: a handler may have imported it lazily. */
export function differ(before: Stamps, after: Stamps): boolean {
  return [...after].some(([path, stamp]) => (before.get(path) ?? stamp) !== stamp);
}

function settingsFiles(folder: string): string[] {
  const above = dirname(folder) === folder ? [] : settingsFiles(dirname(folder));
  return [join(folder, "tsconfig.json"), join(folder, "package.json"), ...above];
}

function stampOf(file: string): Promise<string> {
  return stat(file).then(
    ({ ino, size, mtimeMs }) => `${ino} ${size} ${mtimeMs}`,
    () => "none",
  );
}

/** An import of `./mail` or `./mail.js` may mean `mail.ts`, or `mail/index.ts`. */
async function stampOfLike(path: string): Promise<string> {
  const { dir, name } = parse(path);
  const like = (await readdir(dir).catch(() => [])).filter((each) => each.startsWith(name));
  return (await Promise.all(like.map((each) => stampOf(join(dir, each))))).join();
}
