// What a step has thrown, as JSON. The handler gets only what revive.ts makes of that.

import { untilAborted } from "../db/until-aborted.js";
import { hideSecrets, messageOf, messageWithCauses } from "../errors.js";
import { isError } from "../log.js";
import { fitText } from "../text.js";
import type { Finished } from "./call.js";
import { classesOf, type StoredResponse, type StoredThrow, TYPE } from "./revive.js";

const MAX_TEXT = 16_384;
const MAX_DEPTH = 5;
const MAX_VALUES = 500;
// Each nested error may store this many values, even when the total is used up.
const MIN_VALUES = 20;
const MAX_ERRORS = 100;
const BODY_WAIT_MS = 1000;
// HTTP and database clients hang credentials on their errors, and none may reach a row.
const SECRET =
  /authorization|cookie|passw|secret|credential|token$|(api|access|private).?key|^(auth|config|options|req|request|parameters|params|args)$/i;
// An object that an error hides from enumeration is often a client, or a query's values. Not these.
const WORTH_KEEPING = /^(response|headers|body|data|details|issues|_zod)$/;
// Of an HTTP client's own class of response, which also holds its socket and its request.
const RESPONSE_FIELDS = "status statusCode statusText statusMessage ok headers data body".split(
  " ",
);
const STORED_APART = ["name", "message", "stack", "cause", "constructor"];

/** The entry that keeps a step's failure. */
export async function failureOf(name: string, error: unknown, tries: number): Promise<Finished> {
  const copier = new Copier();
  const stored = copier.thrown(error, 0);
  await Promise.all(copier.bodies);
  return {
    kind: "failure",
    name,
    state: "done",
    seq: null,
    tries,
    value: JSON.stringify(stored),
    failure: { message: fitText(messageWithCauses(error), 2000) },
    originals: copier.errors,
  };
}

const textOf = (text: string): string => hideSecrets(text.slice(0, MAX_TEXT));

/** Copies one thrown value, within the limits. */
class Copier {
  readonly errors: object[] = [];
  readonly bodies: Promise<void>[] = [];
  #left = MAX_VALUES;

  thrown(thrown: unknown, depth: number): StoredThrow {
    this.#left = Math.max(this.#left, MIN_VALUES);
    try {
      if (!isError(thrown)) return { value: this.#value(thrown, 0) };
      const { name, message, stack, cause, errors } = thrown as AggregateError;
      const below = (each: unknown): StoredThrow => this.thrown(each, depth + 1);
      const id = this.errors.push(thrown) - 1;
      const deeper = depth < MAX_DEPTH && id < MAX_ERRORS;
      const isAggregate = thrown instanceof AggregateError;
      const own = Object.entries(thrown).filter(([key]) => key !== "stack" && key !== "cause");
      return {
        error: {
          id,
          classes: classesOf(thrown),
          name: String(name),
          message: textOf(String(message)),
          stack: stack && textOf(stack),
          properties: this.#fields(own, depth),
          hidden: this.#fields(hiddenOf(thrown), depth),
          marks: marksOf(thrown),
          methods: methodsOf(thrown),
          cause: deeper && cause !== undefined ? below(cause) : undefined,
          errors: deeper && isAggregate ? errors.slice(0, 20).map(below) : undefined,
        },
      };
    } catch {
      // A getter threw.
      return { value: messageOf(thrown) };
    }
  }

  #fields(fields: [string, unknown][], depth: number): Record<string, unknown> {
    // Simple values first, and then the response, so that a large body cannot crowd out a status.
    const rank = ([key, value]: [string, unknown]): number =>
      typeof value !== "object" ? 0 : key === "response" ? 1 : 2;
    const copies = fields
      .toSorted((a, b) => rank(a) - rank(b))
      .map(([key, value]) => {
        // An empty object, since `if (error.request)` is how some clients say that no reply came.
        if (SECRET.test(key)) return [key, value && typeof value === "object" ? {} : undefined];
        return [key, this.#value(value, depth + 1, key)];
      });
    const byKey = Object.fromEntries(copies);
    return Object.fromEntries(fields.map(([key]) => [key, byKey[key]]));
  }

  #value(value: unknown, depth: number, key?: string): unknown {
    if (key === "response") this.#left = Math.max(this.#left, MIN_VALUES);
    if (this.#left-- <= 0) return undefined;
    if (typeof value === "string") return textOf(value);
    if (value === null || typeof value === "number" || typeof value === "boolean") return value;
    if (typeof value === "bigint") return { [TYPE]: "BigInt", value: `${value}` };
    if (typeof value !== "object" || depth > MAX_DEPTH) return undefined;

    const items = (all: Iterable<unknown>): unknown[] =>
      [...all].slice(0, MAX_VALUES).map((item) => this.#value(item, depth + 1));
    if (Array.isArray(value)) return items(value);
    if (isError(value)) return { [TYPE]: "Error", value: this.thrown(value, depth) };
    const type = (value as { [Symbol.toStringTag]?: string })[Symbol.toStringTag];
    if (value instanceof Date) return { [TYPE]: "Date", value: value.getTime() };
    if (type === "Set") return { [TYPE]: type, value: items(value as Set<unknown>) };
    if (type === "Headers") return { [TYPE]: type, value: headersOf(value as Headers) };
    if (type === "Response") return { [TYPE]: type, value: this.#response(value as Response) };

    const isPlain = [Object.prototype, null].includes(Object.getPrototypeOf(value));
    if (isPlain || depth === 0 || key === "headers" || key === "_zod")
      return this.#fields(Object.entries(value), depth);
    if (key !== "response") return undefined;
    const fields = RESPONSE_FIELDS.filter((field) => field in value);
    return this.#fields(
      fields.map((field) => [field, Reflect.get(value, field)]),
      depth,
    );
  }

  #response(response: Response): StoredResponse {
    const { status, statusText, url, headers } = response;
    const stored: StoredResponse = {
      status,
      statusText,
      url: textOf(url),
      headers: headersOf(headers),
    };
    const keep = (text: string): void => {
      const isJson = /\bjson\b/.test(headers.get("content-type") ?? "");
      this.#left = MAX_VALUES;
      stored.body = isJson ? JSON.stringify(this.#value(JSON.parse(text), 0)) : textOf(text);
    };
    // A body that is used up, slow or too large is left out.
    const read = untilAborted(AbortSignal.timeout(BODY_WAIT_MS), () => smallBody(response));
    this.bodies.push(read.then(keep).catch(() => {}));
    return stored;
  }
}

async function smallBody({ body }: Response): Promise<string> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of body ?? []) {
    bytes += chunk.length;
    if (bytes > MAX_TEXT) throw new Error("The body is too large");
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function headersOf(headers: Headers): [string, string][] {
  const kept = [...headers].filter(([name]) => !SECRET.test(name)).slice(0, MAX_VALUES);
  return kept.map(([name, value]) => [name, textOf(value)]);
}

/** The error and its prototypes, up to Error's. */
function* layersOf(error: object): Generator<object> {
  for (let layer = error; layer && layer !== Error.prototype; layer = Object.getPrototypeOf(layer))
    yield layer;
}

/** What a handler can read of an error apart from its enumerable fields, getters included. */
function hiddenOf(error: object): [string, unknown][] {
  const names = [...layersOf(error)].flatMap((layer) => Object.getOwnPropertyNames(layer));
  return [...new Set(names)].flatMap((key): [string, unknown][] => {
    // DOMException's constants come back with its class.
    if (STORED_APART.includes(key) || /^[A-Z_]+$/.test(key)) return [];
    if (Object.prototype.propertyIsEnumerable.call(error, key)) return [];
    try {
      const value = Reflect.get(error, key);
      return Object(value) !== value || WORTH_KEEPING.test(key) ? [[key, value]] : [];
    } catch {
      return [];
    }
  });
}

function methodsOf(error: object): string[][] {
  return [...layersOf(error)]
    .slice(1)
    .map((layer) =>
      Object.entries(Object.getOwnPropertyDescriptors(layer)).flatMap(([key, { value }]) =>
        typeof value === "function" && !(key in Error.prototype) && key !== "toJSON" ? key : [],
      ),
    );
}

/** Some libraries recognize their errors by a registered symbol, in place of a class. */
function marksOf(error: object): string[] | undefined {
  const marks = [...layersOf(error)]
    .flatMap((layer) => Object.getOwnPropertySymbols(layer))
    .flatMap((mark) => (Reflect.get(error, mark) === true && Symbol.keyFor(mark)) || []);
  return marks.length > 0 ? marks : undefined;
}
