// Where libpq looks for a parameter: the URL, then its service, then the environment.
import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { LedgerError, messageOf } from "../errors.js";
import { readTextFile } from "../text-file.js";

// Any other parameter's variable is PG and its name in capitals, without underscores.
const VARIABLES: Record<string, string> = { connect_timeout: "PGCONNECT_TIMEOUT" };

export class Parameters {
  /** The URL up to its parameters. */
  readonly base: string;
  /** Those of the URL and its service. Of a repeated one, the last counts. */
  readonly own: Map<string, string>;
  /** The hosts that the part before the parameters names, without their ports. */
  readonly baseHosts: string;

  constructor(
    url: string,
    readonly env: NodeJS.ProcessEnv,
  ) {
    const [base = "", ...search] = url.trim().split("?");
    this.base = base;
    this.own = new Map(new URLSearchParams(search.join("?")));
    for (const [name, value] of this.own) {
      if (!["password", "sslpassword", "options"].includes(name) && /[?;]\w+=/.test(value))
        refuseUrl(
          `Its parameter ${JSON.stringify(name)} has another inside it. Separate them with &.`,
        );
    }
    const [, login = "", hosts = "", dbname] = /\/\/(?:([^/]*)@)?([^/]*)\/?(.*)/.exec(base) ?? [];
    this.baseHosts = hosts.replace(/:\d*(?=,|$)/g, "");
    const basePorts = hosts.split(",").map((host) => /:(\d+)$/.exec(host)?.[1] ?? "5432");

    const service = this.get("service");
    const [user, password] = login.split(":");
    const hasPort = /:\d+(,|$)/.test(hosts);
    const inBase: Record<string, unknown> = { user, password, dbname, host: this.baseHosts };
    // The driver forgets these ports when a parameter names the host.
    if (hasPort && !this.own.has("port")) this.own.set("port", basePorts.join());
    for (const [name, value] of service ? readService(service, env) : [])
      if (!this.own.has(name) && !inBase[name]) this.own.set(name, value);
  }

  get(name: string): string | undefined {
    return this.own.get(name) || this.env[this.#variable(name)] || undefined;
  }

  oneOf<Value extends string>(name: string, values: Value[]): Value | undefined {
    const given = this.get(name) as Value | undefined;
    if (given === undefined || values.includes(given)) return given;
    return refuseUrl(`${this.source(name)} must be one of ${values.join(", ")}.`);
  }

  /** What to call it in an error. */
  source(name: string): string {
    return this.own.get(name) ? name : this.#variable(name);
  }

  #variable(name: string): string {
    return VARIABLES[name] ?? `PG${name.replaceAll("_", "").toUpperCase()}`;
  }
}

/** A section of pg_service.conf. */
function readService(service: string, env: NodeJS.ProcessEnv): [string, string][] {
  const files = [
    env.PGSERVICEFILE || join(homedir(), ".pg_service.conf"),
    ...(env.PGSYSCONFDIR ? [join(env.PGSYSCONFDIR, "pg_service.conf")] : []),
  ];
  for (const file of files.filter((each) => existsSync(each))) {
    const lines = linesOf(file);
    const start = lines.indexOf(`[${service}]`);
    if (start < 0) continue;
    const end = lines.findIndex((line, index) => index > start && line.startsWith("["));
    return lines.slice(start + 1, end < 0 ? undefined : end).map((line) => {
      const [, name, value = ""] = /^(\w+)=(.*)$/.exec(line) ?? [];
      if (name) return [name, value];
      return refuseUrl(`The service "${service}" in ${file} has a line that is not name=value.`);
    });
  }
  return refuseUrl(`The service "${service}" is not in ${files.join(" or ")}.`);
}

/** Without comments and empty lines. */
function linesOf(file: string): string[] {
  try {
    const lines = readTextFile(file).split("\n");
    return lines.map((line) => line.trim()).filter((line) => /^[^#]/.test(line));
  } catch (error) {
    return refuseUrl(`Cannot read ${file}: ${messageOf(error)}.`);
  }
}

export function refuseUrl(message: string): never {
  throw new LedgerError("invalid", `The database URL cannot be used. ${message}`);
}
