import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { startLedger } from "../support/ledger.js";

/** A ledger whose inserts first run `body`, which sees the rows of each statement as `batch`. */
async function ledgerWithRule(body, search = "") {
  const { url, sql } = await freshDatabase();
  await sql.unsafe(`
    create function rule() returns trigger language plpgsql as $$ begin ${body}; return null; end $$;
    create trigger rule after insert on taskledger.tasks referencing new table as batch
    for each statement execute function rule()`);
  const ledger = await startLedger({ databaseUrl: url + search, worker: false });
  const submitAll = (all) => Promise.allSettled(all.map((args) => ledger.submit("job", args)));
  const commits = () => sql`
    select count(*)::int as tasks, sum(length(arguments::text))::int as bytes
    from taskledger.tasks group by xmin::text order by 1 desc`;
  return { submitAll, commits, sql };
}

const numbered = (length) => Array.from({ length }, (_, n) => ({ n }));
const failures = (outcomes) =>
  outcomes.flatMap(({ reason }, n) => (reason ? [[n, reason.message]] : []));

describeOnPostgres("tasks that share a statement", () => {
  test("are split around one that is refused, and the rest are stored once", async () => {
    const { submitAll, commits, sql } = await ledgerWithRule(
      "if exists (select from batch where arguments->>'n' = '21') then raise 'Not this one'; end if",
    );
    const outcomes = await submitAll(numbered(64));

    expect(failures(outcomes)).toEqual([[21, expect.stringContaining("Not this one")]]);
    expect((await commits()).map(({ tasks }) => tasks)).toEqual([32, 16, 8, 4, 2, 1]);
    for (const { id, arguments: args } of await sql`select id, arguments from taskledger.tasks`)
      expect(outcomes[args.n].value).toBe(id);
  });

  test("take at most 1 MiB together", async () => {
    const { submitAll, commits } = await ledgerWithRule("null");
    const outcomes = await submitAll(Array(12).fill({ text: "x".repeat(300_000) }));
    expect(failures(outcomes)).toEqual([]);
    expect((await commits()).map(({ tasks }) => tasks)).toEqual([3, 3, 3, 3]);
  });

  test("go in smaller batches after a statement_timeout, and one that is too slow alone is told why", async () => {
    const { submitAll, commits } = await ledgerWithRule(
      "perform pg_sleep(60) where (select count(*) > 4 or bool_or(arguments->>'n' = '0') from batch)",
      "?statement_timeout=400",
    );
    expect(failures(await submitAll(numbered(16)))).toEqual([
      [0, expect.stringMatching(/too slow for this: .*statement timeout/)],
    ]);
    expect((await commits()).reduce((sum, { tasks }) => sum + tasks, 0)).toBe(15);
  });

  test.each(["serialization_failure", "deadlock_detected"])(
    "are sent again at once after a %s",
    async (condition) => {
      const { submitAll, commits, sql } = await ledgerWithRule(
        `if nextval('tries') < 3 then raise ${condition}; end if`,
      );
      await sql`create sequence tries`;
      expect(failures(await submitAll(numbered(8)))).toEqual([]);
      expect(await commits()).toMatchObject([{ tasks: 8 }]);
    },
  );
});
