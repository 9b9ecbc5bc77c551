import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { ROOT } from "./support/spawn.js";

test("the project has its required files and folders at the top level", () => {
  const required = ["src", "migrations", "drizzle.config.ts", "test"];
  expect(readdirSync(ROOT)).toEqual(
    expect.arrayContaining([...required, "Dockerfile", "package.json", "tsconfig.json"]),
  );
});
