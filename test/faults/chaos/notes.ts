// What callers were told, and what handlers and other servers did. It is kept outside the database.
import { appendFileSync, createReadStream, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";

export function openNotes() {
  const folder = mkdtempSync(join(tmpdir(), "taskledger-chaos-"));
  const file = join(folder, "notes");
  let isOpen = true;
  return {
    file,
    note(entry) {
      if (isOpen) appendFileSync(file, `${JSON.stringify({ at: new Date(), ...entry })}\n`);
    },

    /** Puts them beside the tables, where the checker can read both a page at a time. */
    async load(sql) {
      await sql`create table chaos.notes (
        line bigint generated always as identity, note jsonb,
        task uuid generated always as ((note ->> 'task')::uuid) stored,
        did text generated always as (note ->> 'did') stored)`;
      // Neither character can be in JSON, so each line is one field.
      const copy = sql`copy chaos.notes (note) from stdin (format csv, quote e'\\x01', delimiter e'\\x02')`;
      await pipeline(createReadStream(file), await copy.writable());
      await sql.unsafe(`
        create index on chaos.notes (task);
        create index on chaos.notes (did);
        create index on chaos.notes ((note ->> 'call'));
        create index on chaos.rows (task);
        create index on chaos.signs (pid, at);
        analyze`);
    },

    remove() {
      isOpen = false;
      rmSync(folder, { recursive: true });
    },
  };
}
