// Parses a database URL as libpq does, in the cases where postgres.js differs.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions } from "node:tls";
import { LedgerError, messageOf } from "../errors.js";

export interface Target {
  /** With only what the driver or the server understands. */
  url: string;
  ssl: ConnectionOptions | "prefer" | false;
  /** In seconds. 0 is no limit. */
  connectTimeout: number;
  saysPooler: boolean;
}

// The driver sends a parameter that it does not know to the server, as a setting.
const NOT_SETTINGS = new RegExp(
  `^(${[
    // libpq
    "ssl(?!negotiation).*|gss.*|krb.*|keepalives.*|tcp_user_timeout|connect_timeout|requiressl",
    "fallback_application_name|load_balance_hosts|client_encoding|(min|max)_protocol_version",
    // Prisma, Supabase and node-postgres
    "schema|pgbouncer|connection_limit|socket_timeout|statement_cache_size|supa|workaround",
    "uselibpqcompat",
    // JDBC, pgx, Rails and Django
    "currentSchema|prepareThreshold|ApplicationName|pool(_.*)?|default_query_exec_mode",
    "encoding|reconnect|prepared_statements|conn_max_age",
  ].join("|")})$`,
  "i",
);

const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
// As node-postgres and the driver spell them.
const SPELLINGS: Record<string, string> = {
  "no-verify": "require",
  true: "verify-full",
  "1": "verify-full",
  false: "disable",
  "0": "disable",
};

export function readUrl(url: string, env: NodeJS.ProcessEnv = process.env): Target {
  const [base = "", ...search] = url.trim().split("?");
  const params = new URLSearchParams(search.join("?"));
  const given = (name: string): string | undefined =>
    params.get(name) || env[`PG${name.toUpperCase()}`] || undefined;

  if (given("gssencmode") === "require")
    refuse("gssencmode=require is not supported. Use sslmode to encrypt the connection.");
  const connectTimeout = Number(given("connect_timeout") ?? 4);
  if (Number.isNaN(connectTimeout)) refuse("connect_timeout must be a number of seconds.");

  const kept = new URLSearchParams([...params].filter(([name]) => !NOT_SETTINGS.test(name)));
  return {
    url: `${base}?${kept}`,
    ssl: tlsOf(params, env, given),
    connectTimeout: Math.max(connectTimeout, 0),
    saysPooler: params.get("pgbouncer") === "true",
  };
}

function tlsOf(
  params: URLSearchParams,
  env: NodeJS.ProcessEnv,
  given: (name: string) => string | undefined,
): Target["ssl"] {
  const root = given("sslrootcert");
  const spelt = params.get("sslmode") || params.get("ssl") || env.PGSSLMODE || env.PGSSL;
  const mode = spelt ? (SPELLINGS[spelt] ?? spelt) : "prefer";
  if (!MODES.includes(mode)) refuse(`sslmode must be one of ${MODES.join(", ")}.`);
  if (mode === "disable") return false;
  // With certificate files the driver cannot fall back to plain text, so naming one requires TLS.
  const namesFile = ["sslrootcert", "sslcert"].some((name) => params.get(name));
  if (["allow", "prefer"].includes(mode) && !namesFile && root !== "system") return "prefer";

  const file = (name: string, usual?: string): Buffer | undefined => {
    const fallback = usual && join(homedir(), ".postgresql", usual);
    const path = given(name) ?? (fallback && existsSync(fallback) ? fallback : undefined);
    try {
      return path === undefined ? undefined : readFileSync(path);
    } catch (error) {
      const source = params.get(name) ? name : `PG${name.toUpperCase()}`;
      return refuse(`Cannot read the file that ${source} names: ${messageOf(error)}`);
    }
  };
  const ca = root === "system" ? undefined : file("sslrootcert", "root.crt");
  const checksHost = mode === "verify-full" || (!ca && mode === "verify-ca") || root === "system";
  return {
    ca,
    cert: file("sslcert", "postgresql.crt"),
    key: file("sslkey", "postgresql.key"),
    crl: file("sslcrl"),
    passphrase: params.get("sslpassword") ?? undefined,
    rejectUnauthorized: checksHost || ca !== undefined,
    ...(!checksHost && { checkServerIdentity: () => undefined }),
  };
}

function refuse(message: string): never {
  throw new LedgerError("invalid", `The database URL cannot be used. ${message}`);
}
