import { z } from "zod";
import { LedgerError } from "./errors.js";
import { scope } from "./text.js";
import { byteSize, duration, LONGEST_TIMER_MS, LONGEST_WAIT_MS } from "./units.js";

// Each accepts a typed value from a program, or a string from a flag or the environment.
const whole = (min: number, max: number = 2 ** 31 - 1) =>
  z.coerce.number<number | string>("expected a whole number").int().min(min).max(max);
const flag = z.union([z.boolean(), z.stringbool()], "expected true or false");
const span = (minMs: number, maxMs: number = LONGEST_TIMER_MS) =>
  duration.pipe(z.number().min(minMs, `must be ${minMs}ms or more`).max(maxMs));
const bytes = byteSize.pipe(
  z
    .number()
    .min(1024)
    .max(256 * 2 ** 20, "must be 256MiB or less"),
);
const httpUrl = z.url({ protocol: /^https?$/, error: "expected an http or https URL" });
const list = <Item extends z.ZodType<string, string>>(item: Item) =>
  z
    .union([
      z.array(z.string()),
      z.string().transform((all) => all.split(/[\s,]+/).filter(Boolean)),
    ])
    .pipe(z.array(item as z.ZodType<string, string>));

const schema = z.strictObject({
  databaseUrl: z
    .string()
    .regex(/^postgres(ql)?:\/\//, "expected a URL such as postgres://user@host:5432/database")
    // Otherwise part of the password would be taken for the host, and shown in an error.
    .regex(/^[^/]*\/\/[^/?#]*([/?#][^@]*)?$/, "percent-encode the / ? # and @ in its password")
    .optional(),
  dataDir: z.string().default(".taskledger"),
  migrate: flag.default(true),
  poolSize: whole(1, 1000).default(10),
  pooler: z.enum(["none", "transaction"]).default("none"),

  host: z.string().default("127.0.0.1"),
  port: whole(0, 65535).default(3000),
  allowedHosts: list(
    z.string().regex(/^([\w.-]+|\[[\da-f:]+\])$/i, "expected host names without scheme or port"),
  ).optional(),
  allowedOrigins: list(httpUrl.transform((url) => new URL(url).origin)).default([]),
  publicUrl: httpUrl.optional(),

  auth: z.enum(["none", "required"]).optional(),
  oauthIssuer: httpUrl.optional(),
  oauthAudience: z.string().optional(),
  oauthJwksUrl: httpUrl.optional(),
  oauthIdTokens: flag.default(false),
  oauthScopeClaims: list(z.string().min(1)).optional(),
  oauthOwnerClaim: z.string().min(1).default("sub"),
  oauthScopes: list(scope).optional(),
  oauthScopePrefix: scope.optional(),
  oauthClientId: z.string().min(1).optional(),
  oauthClientSecret: z.string().min(1).optional(),
  oauthConsoleScopes: list(scope).optional(),

  secretKey: list(z.string().min(32, "each key must have 32 characters or more")).optional(),
  webhookOrigins: list(httpUrl.transform((url) => new URL(url).origin)).default([]),

  servers: z.string().min(1).optional(),
  serverIdle: span(100).default(900_000),
  maxServerProcesses: whole(1).default(64),

  concurrency: whole(1, 100_000).default(32),
  lease: span(500).default(15_000),
  // Below the ten seconds after which Docker kills a container.
  shutdownGrace: span(0).default(8_000),
  // No default: the database stores the retention, and only an explicit value replaces it.
  retention: span(0, LONGEST_WAIT_MS).optional(),
  seal: flag.default(true),
  // Below the 30 and 60 seconds after which clients give a call up.
  callWait: span(0).default(25_000),
  builtinTools: flag.default(true),

  maxBodySize: bytes.default(4 * 2 ** 20),
  maxJsonDepth: whole(8, 1000).default(64),
  maxResultSize: bytes.default(16 * 2 ** 20),
  maxFileSize: byteSize.pipe(z.number().min(1024)).default(2 ** 30),
  maxStatusMessage: whole(40, 100_000).default(1000),
  maxUnfinishedTasks: whole(1).default(100_000),
  maxTreeSize: whole(1).default(1_000_000),
  maxOpenStreams: whole(1).default(10_000),

  logLevel: z.enum(["debug", "info", "warn", "error", "silent"]).optional(),
});

export type SettingsInput = z.input<typeof schema>;
export type Settings = z.output<typeof schema>;
type SettingName = keyof Settings;

const OAUTH: SettingName[] = ["oauthIssuer", "oauthAudience", "oauthJwksUrl"];

/** `nameOf` spells a setting as its user did, so that an error points at what they wrote. */
export function parseSettings(
  input: Record<string, unknown>,
  nameOf: (setting: string) => string = (setting) => setting,
): Settings {
  const parsed = schema.safeParse(input);
  if (!parsed.success) {
    const causes = parsed.error.issues.map(({ path: [setting], message }) =>
      setting ? `${nameOf(String(setting))}: ${message}` : message,
    );
    throw new LedgerError("invalid", causes.join("; "));
  }
  const missing = OAUTH.filter((setting) => parsed.data[setting] === undefined);
  const { oauthClientId, oauthClientSecret } = parsed.data;
  if (oauthClientSecret && !oauthClientId) missing.push("oauthClientId");
  if (missing.length > 0 && (missing.length < OAUTH.length || oauthClientId || oauthClientSecret)) {
    throw new LedgerError("invalid", `OAuth also needs ${missing.map(nameOf).join(" and ")}`);
  }
  return parsed.data;
}

export function environmentName(setting: string): string {
  const name = setting.replace(/[A-Z]/g, "_$&").toUpperCase();
  return ["DATABASE_URL", "HOST", "PORT"].includes(name) ? name : `TASKLEDGER_${name}`;
}

/** The settings that `env` gives, unchecked. A blank value counts as unset. */
export function settingsIn(env: NodeJS.ProcessEnv): Record<string, string> {
  return Object.fromEntries(
    Object.keys(schema.shape).flatMap((setting) => {
      const value = env[environmentName(setting)]?.trim();
      return value ? [[setting, value]] : [];
    }),
  );
}

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|::1|\[::1\])$/i.test(host);
}
