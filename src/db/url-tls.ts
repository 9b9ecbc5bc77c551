// The TLS parameters of a database URL.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { ConnectionOptions, SecureVersion } from "node:tls";
import { messageOf } from "../errors.js";
import { type Parameters, refuseUrl } from "./url-parameters.js";

export type Tls = ConnectionOptions | "prefer" | false;

// From the weakest.
const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
// As node-postgres and the driver spell them.
const SPELLINGS: Record<string, string> = {
  "no-verify": "require",
  true: "verify-full",
  "1": "verify-full",
  false: "disable",
  "0": "disable",
};
const VERSIONS: SecureVersion[] = ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

export function tlsOf(params: Parameters): Tls {
  const mode = modeOf(params);
  if (mode === "disable") return false;
  const root = params.get("sslrootcert");
  const minVersion = params.oneOf("ssl_min_protocol_version", VERSIONS);
  const maxVersion = params.oneOf("ssl_max_protocol_version", VERSIONS);
  const sendsCertificate = params.oneOf("sslcertmode", ["allow", "disable"]) !== "disable";
  const sendsName = params.oneOf("sslsni", ["0", "1"]) !== "0";
  // With options the driver cannot fall back to plain text, so giving one requires TLS.
  const namesFile = ["sslrootcert", "sslcert", "sslidentity"].some((name) => params.own.get(name));
  const hasOptions = namesFile || root === "system" || minVersion || maxVersion || !sendsName;
  if (["allow", "prefer"].includes(mode) && !hasOptions) return "prefer";

  const file = (name: string, usual?: string): Buffer | undefined => {
    const fallback = usual && join(homedir(), ".postgresql", usual);
    const path = params.get(name) ?? (fallback && existsSync(fallback) ? fallback : undefined);
    return path === undefined ? undefined : reading(params, name, () => readFileSync(path));
  };
  // These are Prisma's parameters, and in Prisma sslcert names the certificate authority.
  const isPrisma = ["sslaccept", "sslidentity"].some((name) => params.own.has(name));
  const certIsRoot = isPrisma && params.own.has("sslcert") && !root && !params.get("sslkey");
  const ca =
    root === "system" ? undefined : file(certIsRoot ? "sslcert" : "sslrootcert", "root.crt");
  const checksHost = mode === "verify-full" || (!ca && mode === "verify-ca") || root === "system";
  const crl = [file("sslcrl", ca && "root.crl") ?? [], revocationsIn(params)].flat();
  return {
    ca,
    ...(sendsCertificate && {
      cert: certIsRoot ? undefined : file("sslcert", "postgresql.crt"),
      key: certIsRoot ? undefined : file("sslkey", "postgresql.key"),
      pfx: file("sslidentity"),
    }),
    crl: crl.length > 0 ? crl : undefined,
    passphrase: params.get("sslpassword"),
    minVersion,
    maxVersion,
    rejectUnauthorized: checksHost || ca !== undefined,
    ...(!checksHost && { checkServerIdentity: () => undefined }),
    ...(!sendsName && { servername: "" }),
  };
}

/** Where several parameters ask for TLS, the strictest holds. */
function modeOf(params: Parameters): string {
  const { own, env } = params;
  const inUrl = [own.get("sslmode"), own.get("ssl")].flatMap((spelt) => (spelt ? [spelt] : []));
  if (own.has("requiressl") && params.oneOf("requiressl", ["0", "1"]) === "1")
    inUrl.push("require");
  if (params.oneOf("sslaccept", ["strict", "accept_invalid_certs"]) === "strict")
    inUrl.push("verify-full");
  const inEnv = env.PGSSLMODE || env.PGSSL || (env.PGREQUIRESSL === "1" ? "require" : "prefer");
  // An sslmode in the URL replaces the environment's. The other parameters can only raise it.
  const asked = own.get("sslmode") || own.get("ssl") ? inUrl : [inEnv, ...inUrl];
  const ranks = asked.map((spelt) => MODES.indexOf(SPELLINGS[spelt] ?? spelt));
  if (ranks.includes(-1)) refuseUrl(`sslmode must be one of ${MODES.join(", ")}.`);
  return MODES[Math.max(...ranks)] as string;
}

/** The lists in a folder that `openssl rehash` has prepared. */
function revocationsIn(params: Parameters): Buffer[] {
  const folder = params.get("sslcrldir");
  if (folder === undefined) return [];
  const lists = reading(params, "sslcrldir", () =>
    readdirSync(folder)
      .filter((name) => /\.r\d+$/.test(name))
      .map((name) => readFileSync(join(folder, name))),
  );
  if (lists.length === 0) refuseUrl("sslcrldir has no revocation list. Run openssl rehash on it.");
  return lists;
}

function reading<Value>(params: Parameters, name: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    return refuseUrl(`Cannot read the file that ${params.source(name)} names: ${messageOf(error)}`);
  }
}
