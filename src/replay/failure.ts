// What was thrown, as JSON and back.

import { messageOf, messageWithCauses } from "../errors.js";
import { isError } from "../log.js";
import { fitText } from "../text.js";
import type { Finished } from "./call.js";

/** Some classes, such as DOMException, have `code` as a getter. */
interface Coded {
  code?: unknown;
}

interface StoredError extends Coded {
  /** The names of its classes, from its own up to Error. */
  classes: string[];
  name: string;
  message: string;
  stack?: string;
  properties: Record<string, unknown>;
  cause?: StoredThrow;
  errors?: StoredThrow[];
}

type StoredThrow = { error: StoredError } | { value?: unknown };

const MAX_TEXT = 16_384;
const MAX_DEPTH = 5;
const MAX_VALUES = 500;
// Each nested error may store this many values, even when the total is used up.
const MIN_VALUES = 20;
const MAX_ERRORS = 100;
// HTTP and database clients hang credentials on their errors, and none may reach a row.
const SECRET =
  /authorization|cookie|passw|secret|credential|token$|(api|access|private).?key|^(auth|config|options|req|request|parameters|params)$/i;

/** The entry that keeps a step's failure. */
export function failureOf(name: string, error: unknown, tries: number): Finished {
  return {
    kind: "failure",
    name,
    state: "done",
    seq: null,
    tries,
    value: JSON.stringify(store(error, 0, { left: MAX_VALUES, errors: MAX_ERRORS })),
    failure: { message: fitText(messageWithCauses(error), 2000) },
    thrown: { error },
  };
}

function store(
  thrown: unknown,
  depth: number,
  budget: { left: number; errors: number },
): StoredThrow {
  budget.left = Math.max(budget.left, MIN_VALUES);
  try {
    if (!isError(thrown)) return { value: plain(thrown, 0, budget) };
    const { name, message, stack, cause, errors, code } = thrown as AggregateError & Coded;
    const below = (each: unknown): StoredThrow => store(each, depth + 1, budget);
    const deeper = depth < MAX_DEPTH && budget.errors-- > 0;
    return {
      error: {
        classes: classesOf(thrown),
        name: String(name),
        message: String(message).slice(0, MAX_TEXT),
        stack: stack?.slice(0, MAX_TEXT),
        code: plain(code, 1, budget),
        properties: plain({ ...thrown, stack: undefined }, 0, budget) as never,
        cause: deeper && cause !== undefined ? below(cause) : undefined,
        errors:
          deeper && thrown instanceof AggregateError ? errors.slice(0, 20).map(below) : undefined,
      },
    };
  } catch {
    // A getter threw.
    return { value: messageOf(thrown) };
  }
}

function plain(value: unknown, depth: number, budget: { left: number }): unknown {
  if (budget.left-- <= 0) return undefined;
  if (typeof value === "string") return value.slice(0, MAX_TEXT);
  if (value === null || typeof value === "number" || typeof value === "boolean") return value;
  if (typeof value !== "object" || depth > MAX_DEPTH) return undefined;
  const below = (item: unknown): unknown => plain(item, depth + 1, budget);
  if (Array.isArray(value)) return value.slice(0, MAX_VALUES).map(below);
  if (depth > 0 && ![Object.prototype, null].includes(Object.getPrototypeOf(value)))
    return undefined;
  // Simple values first, so that a large body cannot crowd out a status.
  const fields = Object.entries(value)
    .filter(([key]) => !SECRET.test(key))
    .sort(([, a], [, b]) => Number(typeof a === "object") - Number(typeof b === "object"));
  return Object.fromEntries(fields.map(([key, item]) => [key, below(item)]));
}

function classesOf(error: object): string[] {
  const parent = Object.getPrototypeOf(error);
  return parent === Object.prototype || parent === null
    ? []
    : [String(parent.constructor?.name), ...classesOf(parent)];
}

const revivedClasses = new WeakMap<object, string[]>();

/** What a later run throws in place of the original. */
export function revive(stored: unknown): unknown {
  const given = stored as StoredThrow;
  if (!("error" in given)) return given.value;
  const { classes, properties, cause, errors, ...texts } = given.error;
  const options = cause && { cause: revive(cause) };
  const error = errors
    ? new AggregateError(errors.map(revive), "", options)
    : new Error("", options);
  for (const [key, value] of Object.entries({ ...properties, ...texts })) {
    const enumerable = Object.hasOwn(properties, key);
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  if (classes[0] !== error.constructor.name) {
    revivedClasses.set(error, classes);
    teachInstanceof();
  }
  return error;
}

/**
 * `catch (error) { if (error instanceof Declined) … }` must take the same branch in every run, and
 * only that test shows us the class. Every error class inherits this, and it differs from the
 * built-in test only for a revived error.
 */
function teachInstanceof(): void {
  if (Object.hasOwn(Error, Symbol.hasInstance)) return;
  Object.defineProperty(Error, Symbol.hasInstance, {
    configurable: true,
    writable: true,
    value(this: ErrorConstructor, candidate: object): boolean {
      if (Function.prototype[Symbol.hasInstance].call(this, candidate)) return true;
      if (!revivedClasses.get(candidate)?.includes(this.name)) return false;
      Reflect.setPrototypeOf(candidate, this.prototype);
      return true;
    },
  });
}
