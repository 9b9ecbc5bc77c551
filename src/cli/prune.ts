import { Command } from "commander";
import { z } from "zod";
import { pruneHistory } from "../audit/prune.js";
import { parseInput } from "../errors.js";
import { duration, LONGEST_WAIT_MS } from "../units.js";
import { withDatabase } from "./environment.js";

const cutoff = z.union(
  [
    duration.pipe(z.number().max(LONGEST_WAIT_MS)),
    z.union([z.iso.date(), z.iso.datetime({ offset: true })]).transform((iso) => new Date(iso)),
  ],
  "expected an age such as 90d, a date such as 2026-01-31, or a time such as 2026-01-31T12:00:00Z",
);

export const pruneCommand: Command = new Command("prune")
  .requiredOption("--before <age|date>", "remove events older than this, such as 90d or 2026-01-31")
  .action(({ before }: { before: string }) => {
    const given = parseInput(cutoff, before.trim(), "--before");
    return withDatabase(async (db, { seal }) => {
      // An age counts back from the database's clock, which also decides what is in the future.
      const date =
        given instanceof Date ? given : new Date(+(await db.value<Date>("now()")) - given);
      const removed = await pruneHistory(db, date, "cli", seal);
      console.log(`Removed ${removed} events from before ${date.toISOString()}.`);
    });
  });
