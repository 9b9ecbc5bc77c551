// Tells whether a file's rules are newer than those in force. docs/servers-file.md has the rule.
import { statSync } from "node:fs";
import { hostname } from "node:os";
import { resolve } from "node:path";
import type { Entry } from "../file/entry.js";
import { GUARD_KEYS, isGuard, type Rules } from "../file/rules.js";

/**
 * An entry's rules as stored. `shared` is left out: it affects how each process starts a server.
 */
export type ServerRules = Omit<Rules, "shared"> & { name: string };

export interface Version {
  version: number;
  /**
   * `kept` marks an entry carried over from an earlier version, which this version's file disabled
   * or lacked.
   */
  servers: (ServerRules & { kept?: "disabled" | "absent" })[];
  file: string;
  savedAt: Date;
}

type Entries = Pick<Version, "servers">;
type Renamed = { name: string; source: Version; rules: ServerRules };

/** What one reading of a file found. */
export interface Reading extends Omit<Version, "version"> {
  /** The entries that it switches off. It leaves their rules as they are. */
  leftOut: string[];
  /** Unlike `savedAt`, this is not kept by a copy or a move. */
  changedAt: Date;
}

export function readingOf(path: string, entries: Entry[], leftOut: string[]): Reading {
  const { mtime, ctime } = statSync(path);
  const servers = entries.map(({ name, rules }) => ({ name, ...rules, shared: undefined }));
  return {
    servers: JSON.parse(JSON.stringify(servers)),
    leftOut,
    file: `${hostname()}:${resolve(path)}`,
    savedAt: mtime,
    changedAt: ctime,
  };
}

/**
 * The rules that would follow if this reading were adopted. `versions` has the newest first, and
 * `previous` is what this process read from the file before.
 */
export function rulesAfter(
  versions: Version[],
  reading: Reading,
  previous: Reading | undefined,
  isSole: boolean,
): Version["servers"] {
  const wasOurs = (name: string): boolean =>
    isSole ||
    (previous !== undefined && entryIn(previous, name) !== undefined) ||
    versions.find((version) => gave(version, name))?.file === reading.file;
  const kept = (versions[0]?.servers ?? []).flatMap((entry): Version["servers"] => {
    if (reading.leftOut.includes(entry.name)) return [{ ...entry, kept: "disabled" }];
    const isReplaced = entryIn(reading, entry.name) || wasOurs(entry.name);
    return isReplaced ? [] : [{ ...entry, kept: "absent" }];
  });
  return [...reading.servers, ...kept].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** Whether each of the entries has the same rules in `whole`. */
export function agrees({ servers }: Entries, whole: Entries): boolean {
  return servers.every(({ name }) => textOf({ servers }, name) === textOf(whole, name));
}

export function whyOlder(
  reading: Reading,
  previous: Reading | undefined,
  after: ServerRules[],
  versions: Version[],
): string | undefined {
  const [inForce, ...earlier] = versions;
  if (!inForce) return undefined;
  // Someone has edited a file that held the rules in force, so even a rollback is deliberate.
  if (previous && agrees(previous, inForce)) return undefined;

  // What other files have done to other entries says nothing of this one's age.
  const removed = inForce.servers.filter(({ name }) => !entryIn({ servers: after }, name));
  const last = versions.find((version, index) =>
    [...reading.servers, ...removed].some(
      ({ name }) => textOf(version, name) !== textOf(versions[index + 1], name),
    ),
  );
  if (!last) return undefined;
  if (reading.file === last.file && reading.changedAt > last.savedAt) return undefined;

  const seen = earlier.find((version) => agrees(reading, version));
  if (seen) return `it has the rules of version ${seen.version}`;
  for (const entry of reading.servers) {
    const source = earlier.find((version) => agrees({ servers: [entry] }, version));
    const current = entryIn(inForce, entry.name);
    if (source && current && dropsAGuard([current], [entry]))
      return `its entry "${entry.name}" has the rules of version ${source.version}, which lack a guard`;
  }
  // File times are unreliable in containers, so they are used only to keep a guard in place.
  if (reading.savedAt < last.savedAt && dropsAGuard(inForce.servers, after))
    return "it was saved before theirs, and lacks one of their guards";
}

/**
 * Treats two entries with the same tools as a rename, and returns the rules without the older
 * entry. Undefined if one file has named both, since they are then two servers.
 */
export function afterRename(
  versions: Version[],
  names: [string, string],
): Omit<Version, "version"> | undefined {
  const [one = [], other = []] = names.map((name) => {
    const end = versions.findIndex((version) => !entryIn(version, name));
    return end < 0 ? versions : versions.slice(0, end);
  });
  const both = one.slice(0, other.length);
  const [inForce] = both;
  const namesBoth = (version: Version): boolean =>
    names.every((name) => entryIn(version, name)?.kept !== "absent");
  if (!inForce || both.some(namesBoth)) return undefined;

  const [earlier, later] = (one.length > other.length ? names : names.toReversed()).map((name) => {
    const source = versions.find((version) => gave(version, name)) as Version;
    return { name, source, rules: { ...(entryIn(inForce, name) as ServerRules), name: "" } };
  }) as [Renamed, Renamed];
  const hasComeBack = versions
    .slice(both.length)
    .some((version) => textOf(version, later.name) === textOf(inForce, later.name));
  const isOlder =
    (hasComeBack || later.source.savedAt < earlier.source.savedAt) &&
    dropsAGuard([earlier.rules], [later.rules]);
  const [{ source }, loser] = isOlder ? [earlier, later] : [later, earlier];
  const servers = inForce.servers.flatMap((entry): Version["servers"] => {
    const there = entryIn(source, entry.name);
    return entry.name === loser.name ? [] : [{ ...entry, kept: there ? there.kept : "absent" }];
  });
  return { servers, file: source.file, savedAt: source.savedAt };
}

function entryIn(entries: Entries | undefined, name: string): Entries["servers"][0] | undefined {
  return entries?.servers.find((entry) => entry.name === name);
}

/** Whether the entry is from the version's own file. */
function gave(version: Version, name: string): boolean {
  return version.servers.some((entry) => entry.name === name && !entry.kept);
}

/** Rules are compared as text, since the order of two equally exact patterns decides which wins. */
function textOf(entries: Entries | undefined, name: string): string {
  return JSON.stringify({ ...entryIn(entries, name), kept: undefined });
}

function dropsAGuard(before: ServerRules[], after: ServerRules[]): boolean {
  const kept = new Set(after.flatMap(guardsOf));
  return before.flatMap(guardsOf).some((guard) => !kept.has(guard));
}

function guardsOf({ name, tools, excluded, included }: ServerRules): string[] {
  const written = Object.entries(tools).flatMap(([pattern, rule]) =>
    GUARD_KEYS.filter((key) => isGuard({ [key]: rule[key] })).map((key) => [
      pattern,
      key,
      rule[key],
      key === "approvers" && rule.unless,
    ]),
  );
  return [...written, ...excluded, ...included].map((guard) => JSON.stringify([name, guard]));
}
