// The variables of Claude Code, Cursor, Gemini CLI and VS Code, in any string of an entry.

import { homedir } from "node:os";
import { basename, sep } from "node:path";
import { OWNER_MARKER, secretMarker } from "../identity/markers.js";

export interface Scope {
  workspace: string;
  /** The `inputs` of VS Code, which it would prompt for. */
  inputs: { id: string; default?: string }[];
  /** Gemini CLI reads `$NAME` anywhere. To the other clients it is text. */
  gemini: boolean;
  /** Collects the values read from the environment, which may be secret. */
  taken: string[];
}

export interface Place {
  /** A `value` is one of `env` or `headers`. A `script` is for a shell, which has variables too. */
  kind?: "value" | "script";
  /** Looks a name up in the entry's own `env`. */
  own?(name: string): string | undefined;
  /** The program fills in its own variables here, which keeps them off its command line. */
  fillsIn?: boolean;
}

const START = /\$\{|(?<![$\\])\$([A-Za-z_]\w*)/g;
const ONLY_A_VARIABLE = /^(\w+ )?\$[A-Z_][A-Z\d_]*$/;

export function expand(text: string, scope: Scope, place: Place = {}): string {
  let expanded = "";
  let done = 0;
  for (const { 0: start, 1: name, index } of text.matchAll(START)) {
    if (index < done) continue;
    const end = name ? index + start.length : endOfBraces(text, index + 1);
    if (end === undefined) continue;
    // A variable that is left for the program may contain ours, which later iterations expand.
    const value = name
      ? bare(name, text, scope, place)
      : braced(text.slice(index + 2, end - 1), scope, place);
    if (value === undefined) continue;
    expanded += text.slice(done, index) + value;
    done = end;
  }
  return expanded + text.slice(done);
}

/** The index after the brace that closes the one at `from`. A default may hold other variables. */
function endOfBraces(text: string, from: number): number | undefined {
  for (let at = from, depth = 0; at < text.length; at++) {
    if (text[at] === "{") depth++;
    else if (text[at] === "}" && --depth === 0) return at + 1;
  }
}

/** Returns nothing if `$NAME` is only text there. */
function bare(name: string, text: string, scope: Scope, place: Place): string | undefined {
  const isValue = place.kind === "value";
  if (!scope.gemini && !(isValue && ONLY_A_VARIABLE.test(text))) return undefined;
  const value = take(name, scope);
  // Gemini CLI would send an empty token here.
  if (value === undefined && scope.gemini && isValue && name === name.toUpperCase())
    throw unset(`$${name}`, name);
  return value;
}

/** Returns nothing if the variable is the program's to fill in. */
function braced(inside: string, scope: Scope, place: Place): string | undefined {
  const fixed = fixedValues(scope.workspace).get(inside.trim());
  if (fixed !== undefined) return fixed;

  const written = `\${${inside}}`;
  const secret = /^\s*secret:(?!-)(.*?)\s*$/s.exec(inside)?.[1];
  if (secret !== undefined && !/^[A-Za-z]\w{0,63}$/.test(secret))
    throw new Error(
      `${written} needs a name of letters, digits and _, as in \${secret:GIT_TOKEN}.`,
    );
  if (secret) return secretMarker(secret);
  if (inside.trim() === "owner") return OWNER_MARKER;
  const [, source, id, fallback] =
    /^\s*(?:(input|env):(?!-))?([\w.-]+?)\s*(?::-(.*))?$/s.exec(inside) ?? [];
  const forShell = place.kind === "script" && !/^\s*[a-z]+:[a-z]/i.test(inside);
  if (id === undefined) {
    if (forShell) return;
    throw new Error(`${written} is not a variable that taskledger knows. Write \${NAME} instead.`);
  }
  const name = source === "input" ? id.replace(/\W/g, "_").toUpperCase() : id;
  const own = source ? undefined : place.own?.(name);
  if (own !== undefined && own !== process.env[name] && (forShell || place.fillsIn)) return;

  const given = own ?? take(name, scope);
  if (given === undefined && forShell) return;
  const input = source === "input" ? scope.inputs.find((each) => each.id === id) : undefined;
  if (given) return given;
  const value = fallback === undefined ? (input?.default ?? given) : expand(fallback, scope, place);
  if (value === undefined) throw unset(written, name);
  return value;
}

function take(name: string, scope: Scope): string | undefined {
  const given = Object.hasOwn(process.env, name) ? process.env[name] : undefined;
  if (given) scope.taken.push(given);
  // Claude Code sets this one itself.
  return given ?? (name === "CLAUDE_PROJECT_DIR" ? scope.workspace : undefined);
}

function unset(written: string, name: string): Error {
  return new Error(
    `${written} needs the variable ${name}, which is not set. Set it in the environment or in .env, or give a default, as in \${${name}:-value}.`,
  );
}

function fixedValues(workspace: string): Map<string, string> {
  return new Map([
    ["workspaceFolder", workspace],
    ["workspaceRoot", workspace],
    ["workspaceFolderBasename", basename(workspace)],
    ["userHome", homedir()],
    ["pathSeparator", sep],
    ["/", sep],
  ]);
}
