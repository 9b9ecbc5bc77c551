// Replies and tools' values hold bytes, dates and the like, which JSON has no form for. Their paths
// are listed beside the value, since any mark inside it could also be a user's own data.
import { createHash } from "node:crypto";

const bytesOf = (text: string): Uint8Array => new Uint8Array(Buffer.from(text, "base64"));

const TYPES = {
  Buffer: (text: string) => Buffer.from(text, "base64"),
  Uint8Array: bytesOf,
  ArrayBuffer: (text: string) => bytesOf(text).buffer,
  BigInt,
  Date: (text: string | null) => new Date(text ?? Number.NaN),
  URL: (text: string) => new URL(text),
  Map: (entries: [unknown, unknown][]) => new Map(entries),
  Set: (values: unknown[]) => new Set(values),
};

type TypeName = keyof typeof TYPES;

export interface Packed {
  value?: unknown;
  types?: [TypeName, ...string[]][];
}

/** The type to note, and what stands for the value in JSON. */
function plainOf(value: unknown): [TypeName, unknown] | undefined {
  if (typeof value === "bigint") return ["BigInt", `${value}`];
  if (value instanceof Uint8Array)
    return [
      Buffer.isBuffer(value) ? "Buffer" : "Uint8Array",
      Buffer.from(value).toString("base64"),
    ];
  if (value instanceof ArrayBuffer) return ["ArrayBuffer", Buffer.from(value).toString("base64")];
  if (value instanceof Date) return ["Date", value.toJSON()];
  if (value instanceof URL) return ["URL", value.href];
  if (value instanceof Map) return ["Map", [...value]];
  return value instanceof Set ? ["Set", [...value]] : undefined;
}

export function pack(value: unknown): Packed {
  const types: NonNullable<Packed["types"]> = [];
  function visit(given: unknown, path: string[], above: unknown[]): unknown {
    // JSON.stringify says what is wrong with a cycle.
    if (above.includes(given)) return given;
    const [type, item] = plainOf(given) ?? [undefined, given];
    if (type) types.push([type, ...path]);
    if (typeof item !== "object" || item === null) return item;
    if (typeof (item as Date).toJSON === "function") return item;
    const below = (each: unknown, key: string): unknown =>
      visit(each, [...path, key], [...above, given]);
    if (Array.isArray(item)) return item.map((each, index) => below(each, `${index}`));
    return Object.fromEntries(Object.entries(item).map(([key, each]) => [key, below(each, key)]));
  }
  const packed = visit(value, [], []);
  return types.length > 0 ? { value: packed, types } : { value: packed };
}

/** Mutates `packed`. */
export function unpack<Value>(packed: Packed): Value {
  // In reverse, so that the contents of a Map or a Set are restored before it is.
  for (const [type, ...path] of packed.types?.toReversed() ?? []) {
    let [holder, key] = [packed as Record<string, unknown>, "value"];
    for (const next of path) [holder, key] = [holder[key] as typeof holder, next];
    holder[key] = TYPES[type](holder[key] as never);
  }
  return packed.value as Value;
}

/** Whether both would be stored alike. */
export function isSame(one: unknown, other: unknown): boolean {
  return JSON.stringify(pack(one)) === JSON.stringify(pack(other));
}

export function hashOf(value: unknown, digits: number): string {
  return createHash("sha256")
    .update(JSON.stringify(pack(value)))
    .digest("hex")
    .slice(0, digits);
}
