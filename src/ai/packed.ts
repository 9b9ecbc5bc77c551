// Replies and tools' values hold bytes, dates and URLs, which JSON has no form for. Their paths are
// listed beside the value, since any mark inside it could also be a user's own data.

const TYPES = {
  Buffer: (text: string) => Buffer.from(text, "base64"),
  Uint8Array: (text: string) => new Uint8Array(Buffer.from(text, "base64")),
  Date: (text: string) => new Date(text),
  URL: (text: string) => new URL(text),
};

type TypeName = keyof typeof TYPES;

export interface Packed {
  value?: unknown;
  types?: [TypeName, ...string[]][];
}

function typeOf(value: unknown): TypeName | undefined {
  if (value instanceof Uint8Array) return Buffer.isBuffer(value) ? "Buffer" : "Uint8Array";
  return value instanceof Date ? "Date" : value instanceof URL ? "URL" : undefined;
}

export function pack(value: unknown): Packed {
  const types: Packed["types"] = [];
  function visit(item: unknown, path: string[], above: unknown[]): unknown {
    // JSON.stringify says what is wrong with a cycle.
    if (typeof item !== "object" || item === null || above.includes(item)) return item;
    const type = typeOf(item);
    if (type) types?.push([type, ...path]);
    if (item instanceof Uint8Array) return Buffer.from(item).toString("base64");
    if (typeof (item as Date).toJSON === "function") return item;
    const below = (each: unknown, key: string): unknown =>
      visit(each, [...path, key], [...above, item]);
    if (Array.isArray(item)) return item.map((each, index) => below(each, `${index}`));
    return Object.fromEntries(Object.entries(item).map(([key, each]) => [key, below(each, key)]));
  }
  const packed = visit(value, [], []);
  return types.length > 0 ? { value: packed, types } : { value: packed };
}

/** It changes what it is given. */
export function unpack<Value>(packed: Packed): Value {
  for (const [type, ...path] of packed.types ?? []) {
    let [holder, key] = [packed as Record<string, unknown>, "value"];
    for (const next of path) [holder, key] = [holder[key] as typeof holder, next];
    holder[key] = TYPES[type](holder[key] as string);
  }
  return packed.value as Value;
}
