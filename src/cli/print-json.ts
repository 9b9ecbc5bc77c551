// Apart from terminal.ts, which --help loads too.
import { stringifyExact } from "../exact-json.js";
import { printableJson } from "./terminal.js";

export function printJson(value: unknown): void {
  console.log(printableJson(stringifyExact(value, 2)));
}
