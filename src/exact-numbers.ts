// JSON.parse rounds a number that a double cannot hold. Such a number is refused instead.
import { visit } from "jsonc-parser";
import { LedgerError } from "./errors.js";

// A double holds every number of up to 15 digits whose exponent has up to two.
const LONG_NUMBERS = /(?:^|[\s:,[])(-?(?:[\d.]{16,}(?:e[+-]?\d+)?|[\d.]{1,15}e[+-]?\d{3,}))/gi;

/** Throws if parsing this JSON would change a number. `name` is what to call the whole value. */
export function checkNumbers(json: string, name?: string): void {
  const problem = findInexact(json, name);
  if (problem) throw new LedgerError("invalid", problem);
}

/** The message for the first number that parsing would change. */
export function findInexact(json: string, name?: string): string | undefined {
  for (const [, written = ""] of json.matchAll(LONG_NUMBERS)) {
    if (isExact(written)) continue;
    // The match may be inside a string, so only now pay for a full parse.
    let field: string | undefined;
    visit(json, {
      onLiteralValue(value, offset, length, _line, _column, path) {
        if (typeof value !== "number" || isExact(json.slice(offset, offset + length))) return;
        field ??= [...(name ? [name] : []), ...path()].join(".") || "the value";
      },
    });
    return field && inexact(field);
  }
  return undefined;
}

function inexact(field: string): string {
  return `The number in ${field} has more digits or a wider range than JavaScript can hold, and would be rounded. Give it as a string, or with at most 15 digits.`;
}

/** Whether it is the same number when it is written out again. */
export function isExact(written: string): boolean {
  if (written.length < 16 && !/e/i.test(written)) return true;
  const value = Number(written);
  if (!Number.isFinite(value)) return false;
  if (String(value) === written) return true;
  const digits = digitsOf(written);
  if (digits === digitsOf(String(value))) return true;
  // C's %.17g writes the double 0.1 as 0.10000000000000001.
  return /[.e]/i.test(written) && digits === digitsOf(value.toPrecision(17));
}

/** The significant digits. */
function digitsOf(written: string): string | undefined {
  return /[1-9](\d*[1-9])?/.exec(written.replace(/e.*|\D/gi, ""))?.[0];
}
