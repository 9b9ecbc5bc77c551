// `${owner}` and `${secret:NAME}` stay in a parsed entry as markers, and are filled in for each owner.
import { validateHeaderValue } from "node:http";
import { NonRetryableError } from "../../errors.js";

// Only lower-case letters and digits, which no URL or path respells.
export const OWNER_MARKER = "xtaskledgerownerx";
const MARKER = /xtaskledger(?:owner|secret([\da-f]+))x/g;

export const secretMarker = (name: string): string =>
  `xtaskledgersecret${Buffer.from(name).toString("hex")}x`;

interface Values {
  owner: string;
  secrets: Record<string, string>;
}

type Reach = { roots: string[] | undefined } & (
  | { args: string[]; env: Record<string, string>; cwd: string }
  | { url: URL; headers: Record<string, string> }
);

interface Spot {
  value: string;
  isOwner: boolean;
  /** The variable as the file has it, for messages. They never quote a value. */
  written: string;
  before: string;
  after: string;
}

/** Which of the two kinds of variable a text, or anything that holds texts, uses. */
export function variablesIn(value: unknown): { usesOwner: boolean; secrets: string[] } {
  const found = [...JSON.stringify(value).matchAll(MARKER)].map(([, hex]) => hex && nameOf(hex));
  return {
    usesOwner: found.includes(undefined),
    secrets: [...new Set(found.filter((name) => name !== undefined))],
  };
}

export function hasMarker(text: string): boolean {
  return text.search(MARKER) >= 0;
}

/** Each value stays one value in its place. Throws for one that cannot. */
export function fill<Given extends Reach>(given: Given, { owner, secrets }: Values): Given {
  const put = (text: string, spell: (spot: Spot) => string): string =>
    text.replace(MARKER, (marker, hex: string | undefined, at: number) =>
      spell({
        value: hex ? (secrets[nameOf(hex)] as string) : owner,
        isOwner: !hex,
        written: `\${${hex ? `secret:${nameOf(hex)}` : "owner"}}`,
        before: text.slice(0, at),
        after: text.slice(at + marker.length),
      }),
    );
  const putAll = (texts: object, spell: (spot: Spot) => string): Record<string, string> =>
    Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, put(text, spell)]));

  const reach: Reach = given;
  const roots = reach.roots?.map((root) => put(root, inPath));
  if ("url" in reach) {
    const url = new URL(put(reach.url.href, inUrl));
    return { ...given, roots, url, headers: putAll(reach.headers, inHeader) };
  }
  const args = reach.args.map((arg) => put(arg, inArgument));
  return { ...given, roots, args, env: putAll(reach.env, inText), cwd: put(reach.cwd, inPath) };
}

function inUrl({ value, written }: Spot): string {
  // A URL's parser takes these for a step in the path, however they are spelt.
  if (/^\.\.?$/.test(value)) throw misfit(written, "in a URL, since it is only dots");
  return encodeURIComponent(value);
}

function inHeader({ value, isOwner, written }: Spot): string {
  if (isOwner) return percentEncoded(value, /[^ -~]|[%,;"\\]|^ | $/gu);
  try {
    validateHeaderValue("name", value);
    return value;
  } catch {
    throw misfit(written, "in a header, since it has a character that HTTP does not allow");
  }
}

/** `:` and `,` end a path in lists of them, and in Docker's mounts. */
function inPath({ value }: Spot): string {
  return percentEncoded(value, /[/\\:,%]|^[.~]/g);
}

function inArgument(spot: Spot): string {
  if (spot.before === "" && spot.value.startsWith("-"))
    throw misfit(spot.written, "as an argument, since it begins with - and would be an option");
  return inText(spot);
}

/** An argument or a variable may itself be a URL, a path or JSON. */
function inText(spot: Spot): string {
  const { before, after, isOwner } = spot;
  const start = /[^\s"]*$/.exec(before)?.[0] ?? "";
  const word = start + /^[^\s"]*/.exec(after)?.[0];
  let { value } = spot;
  if (start.includes("://")) value = inUrl(spot);
  else if (isOwner && word.includes("/")) value = inPath(spot);
  return /[{[]\s*"/.test(before) ? JSON.stringify(value).slice(1, -1) : value;
}

function percentEncoded(value: string, unsafe: RegExp): string {
  return value.replace(unsafe, (found) =>
    Buffer.from(found).toString("hex").toUpperCase().replace(/../g, "%$&"),
  );
}

function misfit(written: string, where: string): Error {
  return new NonRetryableError(`The value of ${written} cannot be used ${where}.`);
}

function nameOf(hex: string): string {
  return Buffer.from(hex, "hex").toString();
}
