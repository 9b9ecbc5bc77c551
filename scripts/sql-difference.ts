// What the files under sql/functions/ and sql/tables/ would change in a migrated database.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import type { Sql } from "postgres";

// Every function, trigger and view. Replacing one changes its version, even to the same text.
const OBJECTS = `
  select format('function %s', oid::regprocedure) as name, xmin::text as version,
    concat(pg_get_functiondef(oid), proacl) as definition
  from pg_proc where pronamespace = 'taskledger'::regnamespace
  union all
  select format('trigger %I on %s', tgname, tgrelid::regclass), xmin::text, pg_get_triggerdef(oid)
  from pg_trigger where not tgisinternal
  union all
  select format('view %s', ev_class::regclass), r.xmin::text, pg_get_viewdef(ev_class)
  from pg_rewrite r join pg_class c on c.oid = ev_class
  where relnamespace = 'taskledger'::regnamespace`;

// Objects that a user makes have ids from 16384 up.
const FINGERPRINT = `
  select md5(string_agg(fact, '' order by fact)) as fingerprint from (
    select name || definition from (${OBJECTS}) as objects
    union all
    select concat(objoid, ' ', objsubid, description) from pg_description where objoid >= 16384
    union all
    select concat(relname, array(select unnest(reloptions) order by 1)) from pg_class
    where relnamespace = 'taskledger'::regnamespace
    union all
    select concat(attrelid, attname, attstorage, attcompression) from pg_attribute
    where attrelid >= 16384
  ) as facts (fact)`;

const UNDEFINED_YET = ["42883", "42P01", "42703"];

function sourceFiles(): string[] {
  return ["sql/tables", "sql/functions"].flatMap((folder) =>
    (readdirSync(folder, { recursive: true }) as string[])
      .filter((path) => path.endsWith(".sql"))
      .sort()
      .map((path) => join(folder, path)),
  );
}

/** Applies the source files, and returns the SQL of the changes, in an order that works. */
export async function sqlDifference(sql: Sql): Promise<string[]> {
  const objects = () => sql.unsafe<{ name: string; version: string }[]>(OBJECTS);
  const fingerprint = async () => (await sql.unsafe(FINGERPRINT))[0]?.fingerprint;
  const before = await objects();
  const changes: string[] = [];
  let state = await fingerprint();

  for (let left = sourceFiles(); left.length > 0; ) {
    // A file that uses what a later one defines waits for the next pass.
    const postponed = new Map<string, string>();
    for (const file of left) {
      const text = readFileSync(file, "utf8");
      try {
        await sql.unsafe(text);
      } catch (error) {
        const { code = "", message } = error as { code?: string; message: string };
        if (!UNDEFINED_YET.includes(code)) throw new Error(`${file}: ${message}`);
        postponed.set(file, `${file}: ${message}`);
        continue;
      }
      const earlier = state;
      state = await fingerprint();
      if (state !== earlier) changes.push(`-- ${file}\n${text}`);
    }
    if (postponed.size === left.length) throw new Error([...postponed.values()].join("\n"));
    left = [...postponed.keys()];
  }

  const versions = new Map(before.map(({ name, version }) => [name, version]));
  const unwritten = (await objects()).filter(({ name, version }) => versions.get(name) === version);
  const names = unwritten.map(({ name }) => name).sort();
  const functions = names.flatMap((name) => /^function (.*)/.exec(name)?.[1] ?? []);
  // Views and triggers go first. Functions go in one statement, since they may use each other.
  const drops = names.filter((name) => !name.startsWith("function ")).reverse();
  if (functions.length > 0) drops.push(`function\n  ${functions.join(",\n  ")}`);
  return [...changes, ...drops.map((name) => `drop ${name};\n`)];
}
