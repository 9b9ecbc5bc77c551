// Makes the error that a handler gets from a stored failure, the same in every run.

/** The key that marks a stored value as one that JSON has no form for. */
export const TYPE = "~type";

interface StoredError {
  /** Its index among the errors of one failure. */
  id?: number;
  /** The names of its classes, from its own up to Error. */
  classes: string[];
  name: string;
  message: string;
  stack?: string;
  properties: Record<string, unknown>;
  /** Those that are not enumerable. */
  hidden?: Record<string, unknown>;
  /** The keys of the registered symbols that it has. */
  marks?: string[];
  /** The names of the methods of each of its classes. */
  methods?: string[][];
  cause?: StoredThrow;
  errors?: StoredThrow[];
}

export type StoredThrow = { error: StoredError } | { value?: unknown };

export interface StoredResponse {
  status: number;
  statusText: string;
  url: string;
  headers: [string, string][];
  body?: string;
}

/** How a failure's errors are told from those of other classes with the same names. */
interface Identity {
  originals: object[] | undefined;
  /** One item for each such class that an earlier run tested before the right one. */
  namesakes: string[] | null | undefined;
  metNamesake(namesake: string): void;
}

type ErrorClass = abstract new (...args: never[]) => object;

const BUILT_IN = [TypeError, RangeError, SyntaxError, ReferenceError, EvalError, URIError];
const revived = new WeakMap<object, { classes: string[]; isOf(tested: ErrorClass): boolean }>();

export function classesOf(error: object): string[] {
  const known = revived.get(error)?.classes;
  const parent = Object.getPrototypeOf(error);
  if (known || parent === Object.prototype || parent === null) return known ?? [];
  return [String(parent.constructor?.name), ...classesOf(parent)];
}

export function revive(stored: unknown, identity: Identity): unknown {
  const given = stored as StoredThrow;
  if (!("error" in given)) return reviveValue(given.value, identity);
  const { id, classes, properties, hidden, marks, methods, cause, errors, ...texts } = given.error;
  const members = errors?.map((each) => revive(each, identity));
  const error = blankError(classes, texts, members);
  const fields = {
    ...(reviveValue({ ...hidden, ...properties }, identity) as object),
    ...texts,
    ...(cause && { cause: revive(cause, identity) }),
    ...(members && { errors: members }),
  };
  for (const [key, value] of Object.entries(fields)) {
    const enumerable = Object.hasOwn(properties, key);
    Object.defineProperty(error, key, { value, enumerable, writable: true, configurable: true });
  }
  for (const mark of marks ?? []) Reflect.set(error, Symbol.for(mark), true);

  const [own = "Error"] = classes;
  if (own !== error.constructor.name) {
    const extend = (base: ErrorClass): void => {
      const unknown = classes.slice(0, classes.indexOf(base.name));
      Object.setPrototypeOf(error, standInFor(unknown, methods ?? [], base));
    };
    extend(error.constructor as ErrorClass);
    revived.set(error, { classes, isOf: classTest(classes, id, identity, extend) });
    teachInstanceof();
  }
  return error;
}

/**
 * A prototype for the classes below `base`, which no test has shown yet. Their methods throw, since
 * one of the base's in their place would give a wrong answer.
 */
function standInFor(classes: string[], methods: string[][], base: ErrorClass): object {
  const [own] = classes;
  if (own === undefined) return base.prototype;
  const { prototype } = { [own]: class extends (base as ErrorConstructor) {} }[own] as ErrorClass;
  for (const [index, name] of [...classes.entries()].reverse()) {
    for (const method of methods[index] ?? []) {
      const value = (): never => {
        throw new Error(
          `A step's error has the method ${method} only after the test "error instanceof ${name}". Make that test first, or call it inside the step.`,
        );
      };
      Object.defineProperty(prototype, method, { value, configurable: true, writable: true });
    }
  }
  return prototype;
}

function blankError(
  classes: string[],
  { name, message }: Pick<StoredError, "name" | "message">,
  members: unknown[] | undefined,
): Error {
  if (members) return new AggregateError(members);
  if (classes.includes("DOMException")) return new DOMException(message, name);
  return new (BUILT_IN.find((each) => classes.includes(each.name)) ?? Error)();
}

function reviveValue(stored: unknown, identity: Identity): unknown {
  if (typeof stored !== "object" || stored === null) return stored;
  const below = (item: unknown): unknown => reviveValue(item, identity);
  if (Array.isArray(stored)) return stored.map(below);
  const { [TYPE]: type, value } = stored as { [TYPE]?: string; value: never };
  if (type === "Error") return revive(value, identity);
  if (type === "BigInt") return BigInt(value);
  if (type === "Date") return new Date(value ?? Number.NaN);
  if (type === "Set") return new Set(below(value) as unknown[]);
  if (type === "Headers") return new Headers(value);
  if (type === "Response") return reviveResponse(value);
  return Object.fromEntries(Object.entries(stored).map(([key, item]) => [key, below(item)]));
}

function reviveResponse({ status, statusText, url, headers, body }: StoredResponse): Response {
  // The constructor refuses some statuses and texts that a server can send.
  const response = new Response(body || null, { headers });
  const fields = { status, statusText, url, ok: status >= 200 && status < 300 };
  for (const [key, value] of Object.entries(fields))
    Object.defineProperty(response, key, { value });
  return response;
}

/**
 * A stored error knows its classes by name. The run that threw it can tell two of one name apart,
 * and stores each refusal, so that later runs give the same answers in the same order.
 */
function classTest(
  classes: string[],
  id: number | undefined,
  { originals, namesakes, metNamesake }: Identity,
  extend: (base: ErrorClass) => void,
): (tested: ErrorClass) => boolean {
  const refused = new Set<ErrorClass>();
  const toRefuse = [...(namesakes ?? [])];
  let found: ErrorClass | undefined;
  return (tested) => {
    if (!classes.includes(tested.name) || refused.has(tested)) return false;
    if (found && !isInstance(tested.prototype, found)) return false;
    const namesake = `${id} ${tested.name}`;
    const original = originals?.[id as number];
    const earlier = toRefuse.indexOf(namesake);
    if (original ? !(original instanceof tested) : earlier >= 0) {
      if (original) metNamesake(namesake);
      else toRefuse.splice(earlier, 1);
      refused.add(tested);
      return false;
    }
    found = tested;
    extend(tested);
    return true;
  };
}

function isInstance(candidate: unknown, tested: ErrorClass): boolean {
  return Function.prototype[Symbol.hasInstance].call(tested, candidate);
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
    value(this: ErrorClass, candidate: object): boolean {
      return isInstance(candidate, this) || (revived.get(candidate)?.isOf(this) ?? false);
    },
  });
}
