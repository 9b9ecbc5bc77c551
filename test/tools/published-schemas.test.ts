// Whatever a schema takes, its published JSON Schema takes too, in both official clients.
import { AjvJsonSchemaValidator as Sdk2 } from "@modelcontextprotocol/client/validators/ajv";
import { ToolSchema } from "@modelcontextprotocol/sdk/types.js";
import { AjvJsonSchemaValidator as Sdk1 } from "@modelcontextprotocol/sdk/validation/ajv";
import fc from "fast-check";
import { expect, test } from "vitest";
import { z as z4 } from "zod";
import { z as z3 } from "zod-3";
import { z as olderZ4 } from "zod-3/v4";
import { toSchema } from "../../dist/tools/schema/schema.js";

const SEED = 14;
const RUNS = 100;

// Each schema comes with values at its edge. Those that it refuses are left out of the comparison.
const EXACT = [
  ["z.string().regex(/^[\\w-.]+$/)", "a-b.c"],
  ["z.string().regex(/^[a-f]+$/i)", "ABC"],
  ["z.string().regex(/^a.b$/s)", "a\nb"],
  ["z.string().regex(/^b$/m).regex(/a/)", "a\nb"],
  ["z.string().regex(/^\\p{L}+$/u)", "Åsa"],
  ["z.string().regex(/^\\p{L}$/)", "p{L}"],
  ["z.string().regex(/^\\#\\d\\-$/)", "#1-"],
  ["z.string().startsWith('a-').endsWith('#')", "a- #"],
  ["z.string().trim().max(2)", " ab "],
  ["z.string().toLowerCase().regex(/^[a-z]+$/)", "AB"],
  ["z.number().multipleOf(0.1)", 0.3, 0.7],
  ["z.number().int().min(1)", 1],
  ["z.string().transform((s) => s.length)", "a"],
  ["z.string().or(z.date())", "a"],
  ["z.enum(['a', 'b']).default('a')", "b", undefined],
  ["z.unknown()", null, undefined, [1]],
  ["z.undefined()", undefined],
  ["z.custom((v) => v === 1)", 1],
  ["z.tuple([])", []],
  ["z.record(z.string().regex(/^k/i), z.null())", { K: null }],
  ["z.record(z.enum(['a', 'b']), z.null())", { a: null }, { a: null, b: null }],
];
const HINTED = [
  ["z.coerce.number().min(2)", "5", [7]],
  ["z.coerce.number().nullable()", "5", null],
  ["z.coerce.string()", 5, null, undefined],
  ["z.coerce.boolean()", "yes", 0, undefined],
  ["z.coerce.bigint()", "5", 5, true],
  ["z.number().catch(0)", "x", undefined],
  ["z.preprocess((v) => String(v), z.string())", 5, undefined],
  ["z.preprocess((v) => new Date(v), z.date())", 5],
  ["z.string().url()", "https://é.example/a b", " https://a.example"],
  ["z.string().email()", "a@b-.com", "o'a@b.co"],
  ["z.string().datetime()", "2026-01-01T10:00Z", "2026-01-01T10:00:00Z"],
  ["z.string().datetime({ local: true })", "2026-01-01T10:00:00"],
  ["z.string().time()", "10:00", "10:00:00"],
  ["z.string().duration()", "PT0.5S", "P1Y1D"],
  ["z.string().emoji()", "😀"],
  ["z.string().min(2)", "😀", "ab"],
  ["z.string().regex(/^..$/)", "😀"],
  ["z.string().includes('b', { position: 1 })", "\naab"],
];

const leaves = (rows) => fc.constantFrom(...rows).map(([code, ...values]) => ({ code, values }));
const pairs = (a, b, join) => a.values.flatMap((x) => b.values.map((y) => join(x, y))).slice(0, 9);

/** Nests `leaf` in what `wrap` makes of two inner cases. */
function nested(leaf, wraps) {
  return fc.letrec((tie) => ({
    any: fc.oneof(
      { maxDepth: 3 },
      leaf,
      fc.tuple(fc.constantFrom(...wraps), tie("any"), tie("any")).map(([wrap, a, b]) => wrap(a, b)),
    ),
  })).any;
}

const ZOD_WRAPS = [
  (a) => ({ code: `${a.code}.optional()`, values: [...a.values, undefined] }),
  (a) => ({ code: `${a.code}.nullable().describe("d")`, values: [...a.values, null] }),
  (a) => ({ code: `z.lazy(() => ${a.code})`, values: a.values }),
  (a) => ({ code: `z.array(${a.code})`, values: a.values.map((x) => [x]) }),
  (a) => ({ code: `z.record(z.string(), ${a.code})`, values: a.values.map((k) => ({ k })) }),
  (a) => ({ code: `((s) => z.tuple([s, s]))(${a.code})`, values: pairs(a, a, Array.of) }),
  (a, b) => ({ code: `z.union([${a.code}, ${b.code}])`, values: [...a.values, ...b.values] }),
  (a, b) => ({ code: `z.tuple([${a.code}, ${b.code}])`, values: pairs(a, b, Array.of) }),
  (a, b) => ({ code: `z.tuple([${a.code}]).rest(${b.code})`, values: pairs(a, b, Array.of) }),
  (a, b) => ({
    code: `z.object({ pattern: ${a.code} }).and(z.object({ id: ${b.code} }))`,
    values: pairs(a, b, (pattern, id) => ({ pattern, id, extra: 1 })),
  }),
  (a, b) => ({
    code: `z.discriminatedUnion("k", [z.object({ k: z.literal(1), v: ${a.code} }), z.object({ k: z.literal(2), v: ${b.code} })])`,
    values: [...a.values.map((v) => ({ k: 1, v })), ...b.values.map((v) => ({ k: 2, v }))],
  }),
];

const clients = [new Sdk1(), new Sdk2()];

/** Returns how many of the values the real schema took. */
async function compare(given, side, values) {
  const schema = toSchema(given, side, side);
  const json = JSON.parse(JSON.stringify(schema.json));
  ToolSchema.parse({ name: "t", inputSchema: json });
  const validators = clients.map((client) => client.getValidator(json));
  let taken = 0;
  for (const v of values) {
    const sent = JSON.parse(JSON.stringify({ v }));
    if ((await schema.parse(sent)).issues !== undefined) continue;
    taken++;
    for (const validate of validators) {
      expect(validate(sent).errorMessage, JSON.stringify({ sent, json })).toBeUndefined();
    }
  }
  return taken;
}

async function holds(cases, check, examples) {
  let taken = 0;
  await fc.assert(
    fc.asyncProperty(cases, async (each) => {
      taken += await check(each);
    }),
    { seed: SEED, numRuns: RUNS + examples.length, examples, includeErrorInReport: true },
  );
  expect(taken).toBeGreaterThan(RUNS / 2);
}

test.each(
  Object.entries({ "zod 4": z4, "an older zod 4": olderZ4, "zod 3": z3 }).flatMap(([name, z]) => [
    ["input", name, z, EXACT],
    ["output", name, z, [...EXACT, ...HINTED]],
  ]),
)("a published %s of %s is never stricter", (side, _, z, rows) =>
  holds(
    nested(leaves(rows), ZOD_WRAPS),
    ({ code, values }) =>
      compare(Function("z", `return z.object({ v: ${code} })`)(z), side, values),
    rows.map(([code, ...values]) => [{ code, values }]),
  ),
);

const PLAIN = [
  [true, 1],
  [{ type: "string", pattern: "^[\\w-.]+$" }, "a-b", "!"],
  [{ type: "number", multipleOf: 0.5 }, 1.5, 1.2],
  [{ patternProperties: { "^\\_": { type: "null" } }, additionalProperties: false }, { _: null }],
  [{ type: "array", contains: { type: "null" }, minContains: 0 }, [1]],
  [{ type: "object", dependentRequired: { a: ["b"] } }, { a: 1 }],
];
const both = (a, b) => [...a.values, ...b.values];
const PLAIN_WRAPS = [
  (a, b) => ({ code: { not: a.code }, values: both(a, b) }),
  (a, b) => ({ code: { oneOf: [a.code, b.code] }, values: both(a, b) }),
  (a, b) => ({ code: { if: a.code, else: b.code }, values: both(a, b) }),
  (a, b) => ({ code: { prefixItems: [a.code], items: b.code }, values: pairs(a, b, Array.of) }),
  (a, b) => ({
    code: { prefixItems: [a.code, b.code], items: false },
    values: pairs(a, b, Array.of),
  }),
  (a, b) => ({ code: { items: [a.code], additionalItems: b.code }, values: pairs(a, b, Array.of) }),
];

test("published plain JSON Schema is never stricter, even when tools share an $id", () =>
  holds(
    nested(leaves(PLAIN), PLAIN_WRAPS),
    ({ code, values }) =>
      compare(
        { $id: "https://example.com/same", type: "object", properties: { v: code } },
        "output",
        values,
      ),
    PLAIN.map(([code, ...values]) => [{ code, values }]),
  ));
