// What an entry's `taskledger` key says of the server's tools.
import { z } from "zod";
import { describeIssues } from "../../errors.js";
import { matches, scope } from "../../text.js";
import { limits, retryPolicy, timeout } from "../../tools/policy.js";
import type { JsonSchema } from "../../tools/schema/subschemas.js";
import { unique } from "../../tools/unique.js";
import { argumentSchema } from "../rules/argument-schema.js";

function strict<Shape extends z.ZodRawShape>(shape: Shape): z.ZodObject<Shape, z.core.$strict> {
  return z.strictObject(shape, {
    error: (issue) =>
      issue.code === "unrecognized_keys"
        ? `"${issue.keys.join('", "')}" is not known. The keys here are ${Object.keys(shape).join(", ")}`
        : undefined,
  });
}

const TASK_KEYS = ["approvers", "retry", "limits", "unique", "internal"] as const;
export const GUARD_KEYS = ["approvers", "hide", "requiredScopes", "allow", "internal"] as const;

const rule = strict({
  hide: z.boolean().optional(),
  inline: z.boolean().optional(),
  internal: z.boolean().optional(),
  approvers: scope.optional(),
  unless: argumentSchema.optional(),
  allow: argumentSchema.optional(),
  unique: unique.optional(),
  requiredScopes: z.array(scope).optional(),
  retry: retryPolicy.optional(),
  timeoutMs: timeout.optional(),
  limits: limits.optional(),
}).refine(
  (given) => !(given.inline && TASK_KEYS.some((key) => key in given && given[key] !== false)),
  "approvers, retry, limits, unique and internal need a task. Remove them, or inline",
);

const rules = strict({
  prefix: z
    .string()
    .regex(/^[\w./-]{0,64}$/, "expected up to 64 letters, digits, _, -, . or /")
    .default(""),
  tools: z.record(z.string(), rule).default({}),
  roots: z.array(z.string()).optional(),
  shared: z.boolean().default(false),
  revision: z.union([z.string(), z.number()]).optional(),
});

type WrittenRule = z.output<typeof rule>;
/** All that applies to one tool. */
export type Rule = Omit<WrittenRule, "allow"> & { allow?: JsonSchema[] };
export type OwnRules = Omit<z.output<typeof rules>, "roots">;

export interface Rules extends OwnRules {
  /** Patterns of the tools that the client's own keys leave out. */
  excluded: string[];
  /** The client's lists of allowed tools. A tool must be on each. */
  included: string[][];
}

export function parseRules(given: unknown): z.output<typeof rules> {
  const parsed = z.object({ taskledger: rules }).safeParse({ taskledger: given ?? {} });
  if (parsed.success) return parsed.data.taskledger;
  throw new Error(`${describeIssues(parsed.error)}.`);
}

/** Merges all the rules that match. Where they differ, the more specific pattern wins. */
export function ruleFor({ tools, excluded, included }: Omit<Rules, "shared">, name: string): Rule {
  // Clients write a tool's name with _ for each character that a model's API refuses.
  const spellings = [name, name.replace(/[^\w-]/g, "_")];
  if (
    excluded.some((pattern) => spellings.some((each) => matches(pattern, each))) ||
    !included.every((list) => list.some((pattern) => matches(pattern, name)))
  )
    return { hide: true };

  const weight = (pattern: string): number =>
    pattern.includes("*") ? pattern.replaceAll("*", "").length : Number.MAX_SAFE_INTEGER;
  const patterns = Object.keys(tools).filter((pattern) => matches(pattern, name));
  const merged: Rule = {};
  for (const pattern of patterns.sort((a, b) => weight(a) - weight(b))) {
    const { allow, ...given } = tools[pattern] as WrittenRule;
    // An exception to a broader rule's approval is no exception to this one's.
    if (given.approvers) delete merged.unless;
    if (allow) merged.allow = [...(merged.allow ?? []), allow];
    Object.assign(merged, given);
  }
  // Otherwise `inline` in one rule would bypass an approval in another.
  const needsTask = TASK_KEYS.some((key) => key in merged && merged[key] !== false);
  return needsTask ? { ...merged, inline: false } : merged;
}

/** Whether the rule restricts a tool, so that losing it would be unsafe. */
export function isGuard(given: WrittenRule | undefined): boolean {
  return GUARD_KEYS.some((key) => [given?.[key] ?? []].flat().some(Boolean));
}

/** Each scope that any of the server's tools needs. */
export function scopesOf({ tools }: Pick<Rules, "tools">): string[] {
  return Object.values(tools).flatMap(({ requiredScopes }) => requiredScopes ?? []);
}
