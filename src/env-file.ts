import { statSync } from "node:fs";
import { parse } from "dotenv";
import { LedgerError, messageOf } from "./errors.js";
import { readTextFile } from "./text-file.js";

/** Adds the working folder's `.env` to the environment, which wins. */
export function loadEnvFile(): void {
  // A folder of that name is usually a Python environment.
  if (statSync(".env", { throwIfNoEntry: false })?.isDirectory() ?? true) return;
  for (const [name, value] of Object.entries(readEnvFile(".env"))) {
    // An empty setting counts as unset, and Compose passes one for each variable that it lacks.
    if (name.startsWith("TASKLEDGER_")) process.env[name] ||= value;
    else process.env[name] ??= value;
  }
}

export function readEnvFile(path: string): Record<string, string> {
  try {
    const text = readTextFile(path);
    refuseSkippedLines(text.split(/\r\n?|\n/));
    return parse(text);
  } catch (error) {
    throw new LedgerError("invalid", `Cannot read ${path}: ${messageOf(error)}.`);
  }
}

/** dotenv skips what it cannot read. No message quotes a line, which may hold a secret. */
function refuseSkippedLines(lines: string[]): void {
  // Put a marker variable before each line. It is parsed unless the line is inside a quoted value.
  const outside = parse(lines.map((line, index) => `line.${index}=x\n${line}`).join("\n"));
  for (const [index, line] of lines.entries()) {
    if (!outside[`line.${index}`] && /^\s*(export\s+)?(TASKLEDGER_\w+|DATABASE_URL)\s*=/.test(line))
      throw new Error(`line ${index + 1} is a setting inside quotes. Close the quote before it`);
    if (!outside[`line.${index}`] || /^\s*(#|$)/.test(line)) continue;
    if (Object.keys(parse(line)).length === 0)
      throw new Error(
        `line ${index + 1} is not NAME=value in UTF-8. Correct it, or start it with #`,
      );
  }
}
