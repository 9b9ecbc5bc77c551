import { readFile } from "node:fs/promises";

/** The compiled files of script/, each after those that it imports. */
const MODULES = [
  ...["sight", "pairs", "seats", "cards", "changes", "sizes", "update"],
  ...["drafts", "bar", "forms", "questions", "refresh", "main"],
];

let script: string | undefined;

export async function pageScript(): Promise<string> {
  const read = (name: string): Promise<string> =>
    readFile(new URL(`script/${name}.js`, import.meta.url), "utf8");
  // They import only each other, so without their imports they make one module.
  script ??= (await Promise.all(MODULES.map(read))).join("").replace(/^import [^;]*;$/gm, "");
  return script;
}
