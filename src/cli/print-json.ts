// Kept out of terminal.ts, so that --help does not load the JSON scanner.
import { stringifyExact } from "../exact-json.js";
import { printableJson } from "./terminal.js";

export function printJson(value: unknown): void {
  console.log(printableJson(stringifyExact(value, 2)));
}
