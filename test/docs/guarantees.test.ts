import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/spawn.js";

const read = (path) => readFileSync(join(ROOT, "docs", path), "utf8");

test("every guarantee in the manual names a test that exists", () => {
  const page = read("guarantees.md");
  const [guarantees] = page.split("## What is not guaranteed");
  const rows = guarantees.split("\n").filter((line) => /^\| (?!Guarantee )/.test(line));
  expect(rows).not.toEqual([]);
  expect(rows.filter((row) => !/\.test\.ts\)|\(#the-fault-run\)/.test(row))).toEqual([]);

  const links = [...page.matchAll(/\[([^\]]+)\]\((\S+\.test\.ts)\)/g)];
  const stale = links.filter(([, name, file]) => !read(file).includes(name));
  expect(stale.map(([link]) => link)).toEqual([]);
});
