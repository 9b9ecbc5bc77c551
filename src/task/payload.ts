import { messageOf, NonRetryableError } from "../errors.js";
import { findInexact } from "../exact-numbers.js";

/** Whether objects and arrays are nested more than `levels` deep. `{}` is one level. */
export function nestsDeeperThan(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((item) => nestsDeeperThan(item, levels - 1));
}

/**
 * Checks a payload before a handler gets it, since SQL can store numbers that JavaScript rounds.
 */
export function checkStoredNumbers(json: string, name: string): void {
  const problem = findInexact(json, name);
  if (problem) throw new NonRetryableError(problem);
}

/** The JSON text to store for something that a handler produced. */
export function encodePayload(value: unknown, what: string, maxBytes: number): string | undefined {
  let encoded: string | undefined;
  try {
    encoded = JSON.stringify(value);
  } catch (error) {
    throw new NonRetryableError(`${what} cannot be stored as JSON: ${messageOf(error)}`);
  }
  const bytes = Buffer.byteLength(encoded ?? "");
  if (bytes > maxBytes) {
    throw new NonRetryableError(
      `${what} is ${bytes} bytes, over the limit of ${maxBytes}. Store it elsewhere and return a link.`,
    );
  }
  return encoded;
}
