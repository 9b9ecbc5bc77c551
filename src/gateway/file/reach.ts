// How a server is reached, in any client's spelling.

import { existsSync } from "node:fs";
import { validateHeaderName, validateHeaderValue } from "node:http";
import { basename, delimiter, resolve } from "node:path";
import { z } from "zod";
import { readEnvFile } from "../../env-file.js";
import { describeIssues } from "../../errors.js";
import { hasMarker } from "../identity/markers.js";
import { proxyFor } from "../proxy.js";
import { expand, type Place, type Scope } from "./variables.js";
import { withHome } from "./workspace.js";

export interface Program {
  command: string;
  args: string[];
  env: Record<string, string>;
  /** The names that are `null` in `env`, and so not inherited. */
  unset: string[];
  cwd: string;
}

export interface Address {
  url: URL;
  headers: Record<string, string>;
  /** The transport from before Streamable HTTP. */
  sse: boolean;
  /** Wraps each request, to add an owner's token. */
  through?(fetch: Fetch): Fetch;
}

export type Fetch = (url: string | URL, init: RequestInit) => Promise<Response>;

const scalar = z
  .union([z.string(), z.number(), z.boolean()], "expected a string")
  .transform(String);
const values = z.record(z.string(), scalar.nullable()).nullish();
const text = z.string().trim().nullish();
const fields = z.object({
  type: text,
  transportType: text,
  transport: z.unknown().optional(),
  command: text,
  args: z.array(scalar).nullish(),
  env: values,
  envFile: text,
  cwd: text,
  url: text,
  httpUrl: text,
  serverUrl: text,
  headers: values,
});
type Fields = z.output<typeof fields>;

const SHELL = /^(ba|da|z|k|a)?sh$/;
const INTERPRETER =
  /^(node|deno|bun|npx|python[\d.]*|ruby|perl|php|fish|pwsh|powershell|cmd)(\.exe)?$/;
const CODE_FLAG = /^(-[eprE]|-[uBIOsS]*c|-pe|--eval|--print|--call|eval|-Command|\/c)$/;
const CODE_OPTION = /^--(eval|print|call)=/;
// Node's options whose value is the next word.
const PRELOAD = /^(-r|--require|--import|--env-file)$/;
const WRAPPER = /^(env|sudo|sshpass|timeout|nice|nohup)$/;
const SCRIPT_FLAG = /^-[a-z]*c[a-z]*$/;
const WORD = /(?:\$\{[^}]*\}|"[^"]*"|'[^']*'|\S)+/g;

export function reachOf(entry: object, scope: Scope): Program | Address {
  const parsed = fields.safeParse(entry);
  if (!parsed.success) throw new Error(`${describeIssues(parsed.error)}.`);
  const { type, transportType, transport, command, httpUrl, url, serverUrl } = parsed.data;
  const kind = String(type ?? transportType ?? transport).toLowerCase();
  const address = httpUrl || url || serverUrl;
  // Cline keeps the keys of both kinds in an entry, and goes by its type.
  if (command && !(address && /sse|http/.test(kind))) return programOf(command, parsed.data, scope);
  if (!address) throw new Error('It has neither a "command" nor a "url". Give it one.');
  return { ...addressOf(address, parsed.data, scope), sse: kind === "sse" && !httpUrl };
}

function programOf(whole: string, fields: Fields, scope: Scope): Program {
  const { env, envFile, cwd } = fields;
  const pathOf = (path: string): string => resolve(scope.workspace, withHome(expand(path, scope)));
  if (envFile) refusePersonal(expand(envFile, scope), "its envFile");
  const fromFile = envFile ? variablesIn(pathOf(envFile)) : {};
  const fromEnv = expandValues(env, scope);
  const unset = Object.keys(env ?? {}).filter((name) => env?.[name] === null);
  const own = (name: string): string | undefined =>
    lookUp(fromEnv, name) ?? (name in process.env ? undefined : lookUp(fromFile, name));

  const folder = pathOf(cwd ?? "");
  const isLine = !fields.args?.length && /\s/.test(whole) && !isFile(whole, folder, scope, own);
  const [written = "", ...args] = isLine ? wordsOf(whole) : [whole, ...(fields.args ?? [])];
  const command = withHome(expand(written, scope, { own }));
  refusePersonal(command, "its command");
  const line = [command, ...args];
  return {
    command: locate(command, folder, scope.workspace),
    args: args.map((arg, index) => {
      const expanded = expand(arg, scope, { own, ...placeAfter(line.slice(0, index + 1)) });
      if (isCode(line.slice(0, index + 1), arg))
        refusePersonal(expanded, "a script, where a value could add commands");
      // To ssh, ~ is a folder of the other machine.
      return arg.startsWith("~") && basename(command) !== "ssh" ? withHome(expanded) : expanded;
    }),
    env: Object.fromEntries(
      Object.entries({ ...fromFile, ...fromEnv }).filter(([name]) => !unset.includes(name)),
    ),
    unset,
    cwd: folder,
  };
}

/** Whether a command with spaces in it names one program. */
function isFile(written: string, cwd: string, scope: Scope, own: Place["own"]): boolean {
  // Expanded as a script, so that an unknown variable does not throw.
  const path = withHome(expand(written, { ...scope, taken: [] }, { own, kind: "script" }));
  const folders = path.includes("/") ? [cwd, scope.workspace] : process.env.PATH?.split(delimiter);
  return folders?.some((folder) => existsSync(resolve(folder, path))) ?? false;
}

/** Cursor takes a whole line as the command. It is split first, so that a value stays one word. */
function wordsOf(line: string): string[] {
  return (line.match(WORD) ?? []).map((word) =>
    word.replace(/(\$\{[^}]*\})|"([^"]*)"|'([^']*)'/g, "$1$2$3"),
  );
}

/** What an argument is, going by the words before it. */
function placeAfter(before: string[]): Place {
  const flag = before.at(-1) ?? "";
  if (SCRIPT_FLAG.test(flag) && before.some((word) => SHELL.test(basename(word))))
    return { kind: "script" };
  return { fillsIn: flag === "--header" && before.some((word) => /\bmcp-remote\b/.test(word)) };
}

/** Whether an argument after these words is run as code. ssh passes all arguments to a shell. */
function isCode(before: string[], arg: string): boolean {
  const programs = before.map((word) => basename(word));
  const [first = ""] = programs;
  if (first === "ssh" || (WRAPPER.test(first) && programs.includes("ssh"))) return true;
  if (placeAfter(before).kind === "script") return true;
  // A shell's or an interpreter's own options end at the first word that is not an option.
  const start = programs.findLastIndex((word) => SHELL.test(word) || INTERPRETER.test(word));
  const options = before.slice(start + 1);
  const isOption = (word: string, index: number): boolean =>
    word.startsWith("-") || PRELOAD.test(options[index - 1] ?? "");
  if (start < 0 || !options.every(isOption)) return false;
  if (SHELL.test(programs[start] ?? "")) return options.some((word) => SCRIPT_FLAG.test(word));
  return CODE_FLAG.test(before.at(-1) ?? "") || CODE_OPTION.test(arg);
}

function refusePersonal(expanded: string, where: string): void {
  if (!hasMarker(expanded)) return;
  throw new Error(
    `\${owner} and \${secret:…} cannot stand in ${where}. Put them in "env", "headers", an argument of their own, or a url's path or query.`,
  );
}

/** A relative command is run from `cwd`, as clients do it, unless only the workspace has it. */
function locate(command: string, cwd: string, workspace: string): string {
  if (!command.includes("/") || existsSync(resolve(cwd, command))) return command;
  return existsSync(resolve(workspace, command)) ? resolve(workspace, command) : command;
}

function variablesIn(envFile: string): Record<string, string> {
  if (existsSync(envFile)) return readEnvFile(envFile);
  throw new Error(`Cannot read its envFile, ${envFile}. Create it, or remove the key.`);
}

// No message here quotes a value, which may be secret.
function addressOf(written: string, { headers, env }: Fields, scope: Scope): Omit<Address, "sse"> {
  function own(name: string): string | undefined {
    const given = lookUp(env ?? {}, name);
    if (!given) return;
    const value = expand(given, scope, { kind: "value" });
    scope.taken.push(value);
    return value;
  }
  const url = URL.parse(expand(written, scope, { own }));
  if (!url || !/^https?:$/.test(url.protocol))
    throw new Error("Its url is not an http or https URL. Write it as https://host/mcp.");
  if (url.username || url.password)
    throw new Error('Its url holds a user name. Send that in "headers", as Authorization.');
  refusePersonal(url.origin, "its url's host");
  // So that a mistake in the proxy's address stops the start.
  proxyFor(url);

  const expanded = expandValues(headers, scope, own);
  for (const [name, value] of Object.entries(expanded)) {
    try {
      validateHeaderName(name);
      validateHeaderValue(name, value.trim());
    } catch {
      throw new Error(`The header "${name}" has a character that HTTP does not allow. Remove it.`);
    }
  }
  return { url, headers: expanded };
}

function expandValues(
  given: Fields["env"],
  scope: Scope,
  own?: Place["own"],
): Record<string, string> {
  return Object.fromEntries(
    Object.entries(given ?? {}).flatMap(([name, value]) =>
      value === null ? [] : [[name, expand(value, scope, { kind: "value", own })]],
    ),
  );
}

function lookUp<Value>(variables: Record<string, Value>, name: string): Value | undefined {
  return Object.hasOwn(variables, name) ? variables[name] : undefined;
}
