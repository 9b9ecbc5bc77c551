import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ROOT } from "../support/spawn.js";

const FENCE = /^```(\w*)\n(.*?)^```$/gms;

export const PAGES = [
  "README.md",
  "CHANGELOG.md",
  ...["docs", "examples"].flatMap((folder) =>
    readdirSync(join(ROOT, folder), { recursive: true })
      .filter((path) => path.endsWith(".md"))
      .map((path) => join(folder, path)),
  ),
];

export const read = (path) => readFileSync(join(ROOT, path), "utf8");

/** A page without its blocks of code. */
export const proseOf = (page) => read(page).replace(FENCE, "");

export const BLOCKS = PAGES.flatMap((page) =>
  [...read(page).matchAll(FENCE)].map(({ 1: language, 2: code, index, input }) => ({
    page,
    line: input.slice(0, index).split("\n").length + 1,
    language,
    code,
  })),
);
