// Reads and writes JSON without changing its numbers, which Node 20's own JSON cannot do.
import { randomUUID } from "node:crypto";
import { createScanner } from "jsonc-parser";
import { isExact } from "./exact-numbers.js";

/** A number that JavaScript would round, or would spell in another way. */
export class WrittenNumber {
  constructor(readonly written: string) {}

  /**
   * Only `stringifyExact` can write it as a number. Plain JSON gets a string, so that it is not
   * rounded.
   */
  toJSON(): string {
    return this.written;
  }
}

// Such a number passes through JSON's functions as a string that starts with this.
const MARK = randomUUID();
const MARKED = new RegExp(`"${MARK}([^"]+)"`, "g");
const MAY_CHANGE = /(?:^|[\s:,[])(?:-0|-?\d{16}|-?\d+[.e])/i;

export function parseExact(json: string): unknown {
  if (!MAY_CHANGE.test(json)) return JSON.parse(json);
  const scanner = createScanner(json, true);
  let marked = "";
  let copied = 0;
  while (scanner.getPosition() < json.length) {
    scanner.scan();
    const token = json.slice(scanner.getTokenOffset(), scanner.getPosition());
    if (!/^-?\d/.test(token) || String(Number(token)) === token) continue;
    marked += `${json.slice(copied, scanner.getTokenOffset())}"${MARK}${token}"`;
    copied = scanner.getPosition();
  }
  if (copied === 0) return JSON.parse(json);
  return JSON.parse(marked + json.slice(copied), (_, value) =>
    typeof value === "string" && value.startsWith(MARK)
      ? new WrittenNumber(value.slice(MARK.length))
      : value,
  );
}

export function stringifyExact(value: unknown, indent?: number): string {
  function mark(this: Record<string, unknown>, key: string, item: unknown): unknown {
    return this[key] instanceof WrittenNumber ? MARK + item : item;
  }
  return JSON.stringify(value, mark, indent).replace(MARKED, "$1");
}

/** For a program: each written number becomes a number, or a string if that would round it. */
export function withPlainNumbers<Value>(value: Value): Value {
  if (value instanceof WrittenNumber)
    return (isExact(value.written) ? Number(value.written) : value.written) as Value;
  if (typeof value !== "object" || value === null || value instanceof Date) return value;
  if (Array.isArray(value)) return value.map(withPlainNumbers) as Value;
  const entries = Object.entries(value).map(([key, item]) => [key, withPlainNumbers(item)]);
  return Object.fromEntries(entries);
}
