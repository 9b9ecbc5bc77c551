import { defineTask, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { button, describeInChromium, shows } from "../support/browser.js";
import { visit } from "../support/console.js";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { gate, reaches, startLedger } from "../support/ledger.js";
import { TOOLS } from "../support/tools.js";

const flaky = defineTask({
  name: "flaky",
  retry: { backoffMs: 3_600_000 },
  input: { why: z.string() },
  handler({ why }) {
    throw new Error(why);
  },
});

const fails = async (ledger, why, tool = "throwing") => {
  const id = await ledger.submit(tool, { why });
  return reaches(ledger, id, { status: "failed" });
};

/** Moves tasks and their history into the past, which the triggers would refuse. */
const backdate = (sql, ids, seconds) =>
  sql.begin(async (tx) => {
    await tx`set local session_replication_role = replica`;
    await tx`update taskledger.tasks set finished_at = finished_at - ${seconds} * interval '1 s' where id in ${tx(ids)}`;
    await tx`update taskledger.task_events set at = at - ${seconds} * interval '1 s' where task_id in ${tx(ids)}`;
  });

/** A worker that died with one task for each fate, after it had finished another. */
async function killWorker(sql) {
  const claim = (worker, ids) =>
    sql.begin(async (tx) => {
      await tx`select taskledger._act_as(${worker})`;
      await tx`
        update taskledger.tasks set worker = ${worker}, queued_at = null, attempt = attempt + 1,
          lease_token = 1, lease_until = now() + interval '1 hour'
        where id in ${tx(ids)}`;
    });
  await sql`
    insert into taskledger.workers (id, tools, concurrency, lease_ms, alive_until)
    values ('dead', '{ocr}', 9, 30000, now() - interval '1 s'), ('heir', '{scan}', 9, 30000, now() + interval '1 hour')`;
  const made = await sql`select taskledger.submit('ocr') as id from generate_series(1, 11)`;
  const [done, held, queued, running, succeeded, failed, cancelled, heirs, ...early] = made.map(
    (row) => row.id,
  );
  await claim("dead", [done, held, queued, running, succeeded, failed, cancelled, ...early]);
  // Two are ended before their leases lapse. It had let go of the third.
  await sql`update taskledger.tasks set worker = null, lease_token = null, lease_until = null, queued_at = now() where id = ${early[2]}`;
  await sql`select taskledger.cancel(${early[0]}), taskledger.fail(${early[1]}, 'No'), taskledger.cancel(${early[2]})`;
  await sql.begin((tx) => [
    tx`select taskledger._act_as('dead')`,
    tx`select taskledger.complete(${done}, 'ok')`,
  ]);
  await claim("heir", [heirs]);
  for (const id of [queued, running, succeeded, failed, cancelled, heirs])
    await sql`select taskledger._record_lapse(${id}, true, null)`;
  await claim("heir", [running, succeeded, failed]);
  await sql`select taskledger.complete(${succeeded}, 'ok'), taskledger.fail(${failed}, 'No'), taskledger.cancel(${cancelled})`;
}

describeOnPostgres("Queues and Workers", () => {
  describeInChromium("in the console", () => {
    test("every count's link lists just what it counted, and the form keeps its filters", async () => {
      const { url, sql } = await freshDatabase();
      const busy = defineTask({ name: "busy", handler: () => gate() });
      const ledger = await startLedger({ databaseUrl: url, tools: [...TOOLS, flaky, busy] });
      const ends = async (tool) =>
        reaches(ledger, await ledger.submit(tool), { phase: "finished" });

      const old = [await fails(ledger, "Timeout"), await ends("echo"), await ends("erring")];
      await backdate(sql, old, 7200);
      // One is the start of another, one has a line break, and two differ only in an id.
      const messages = ["Timeout", "Timeout in the bank", "Timeout\nat a line ", "Order 7 is gone"];
      for (const why of [...messages, "Order 8 is gone", "Timeout"]) await fails(ledger, why);
      await ledger.wait(await ledger.retry(await fails(ledger, "Timeout\nat a line ")));
      await Promise.all([ends("echo"), ends("erring"), ends("erring")]);
      await sql`delete from taskledger.tasks where id = ${await ends("echo")}`;
      const outside =
        await sql`select taskledger.submit('outside') as id from generate_series(1, 4)`;
      await sql`update taskledger.tasks set status = 'failed', error = '{"refused": true}' where id = ${outside[0].id}`;
      await sql`update taskledger.tasks set status = 'failed' where id = ${outside[1].id}`;
      await sql`update taskledger.tasks set status = 'failed', result = '{"content": [], "isError": true}' where id = ${outside[2].id}`;
      for (const [tool, phase, args] of [
        ["flaky", "backing off", { why: "HTTP 500" }],
        ["flaky", "backing off", { why: "HTTP 503" }],
        ["hold", "waiting for a signal"],
        ["ask", "waiting for an answer"],
        ["busy", "running"],
      ])
        await reaches(ledger, await ledger.submit(tool, args), { phase });
      await sql`select taskledger.pause('whoami'), taskledger.submit('whoami')`;
      await killWorker(sql);

      const page = await visit(ledger, "");
      await shows(page, "leave out 1 task", "#tools");
      const countsOn = () =>
        page.locator("main a[href*='/tasks?']").evaluateAll((links) =>
          links
            .filter((link) => !link.closest(".name"))
            .map((link) => ({
              href: link.href,
              text: (link.closest("li") ?? link).textContent,
            })),
        );
      const counts = await countsOn();
      await page.goto(`${ledger.url}/console/workers`);
      await shows(
        page,
        "It held 8 tasks: 1 waiting for the lease to lapse, 1 queued again, 1 taken over and unfinished, 1 succeeded elsewhere, 2 failed, 2 cancelled.",
      );
      counts.push(...(await countsOn()));
      expect(counts.length).toBeGreaterThan(45);
      // What ends after the count is not among what it counted.
      await Promise.all([ends("echo"), ends("erring")]);

      const kinds = new Map();
      for (const { href, text } of counts) {
        const rows = (await (await fetch(href)).text()).match(/<tr id="task-/g) ?? [];
        expect(rows.length, `${text} at ${href}`).toBe(Number.parseInt(text, 10));
        kinds.set([...new URL(href).searchParams.keys()].join(), href);
      }
      for (const href of kinds.values()) {
        await page.goto(href);
        const shown = await page
          .locator("search form")
          .evaluate((form) =>
            [...new FormData(form)].filter(
              ([name, value]) => value && form[name].checkVisibility(),
            ),
          );
        expect(Object.fromEntries(shown)).toEqual(Object.fromEntries(new URL(href).searchParams));
      }
      expect((await ledger.list({ worker: "dead" })).tasks).toHaveLength(10);
      expect(page.problems).toEqual([]);
    });

    test("what needs attention includes servers, schedules and pauses, and failures are in order of failing", async () => {
      const { url, sql } = await freshDatabase();
      const last = gate();
      const slow = defineTask({
        name: "slow",
        handler: () => last.then(() => Promise.reject(new NonRetryableError("Made first"))),
      });
      const ledger = await startLedger({ databaseUrl: url, tools: [...TOOLS, slow] });
      const first = await ledger.submit("slow");
      for (const [name, tool] of Object.entries({ good: "echo", bad: "erring", odd: "echo" })) {
        await ledger.schedule({ name, tool, cron: "0 0 1 1 *" });
        const [{ id }] = await sql`select taskledger.run_schedule(${name}) as id`;
        await reaches(ledger, id, { phase: "finished" });
      }
      await sql`update taskledger.schedules set problem = 'No such zone' where name = 'odd'`;
      await sql`
        insert into taskledger.servers (process, name, state, message, stderr, tools, restarts, since, alive_until)
        select process, name, state, message, '', 0, 0, now(), now() + interval '1 hour'
        from (values ('a', 'git', 'down', 'It exited'), ('b', 'git', 'up', null), ('a', 'fs', 'up', null))
          as given (process, name, state, message)`;
      for (let n = 0; n < 5; n++) await fails(ledger, `Made later ${n}`);
      last.open();
      await reaches(ledger, first, { status: "failed" });

      const page = await visit(ledger, "");
      const rows = await page.locator("#trouble article").allInnerTexts();
      expect(rows.map((row) => row.replace(/\s+/g, " ").trim())).toEqual([
        expect.stringMatching(
          /^git server down It does not answer 1 of 2 processes It exited \(\w+ ago\)$/,
        ),
        "slow failed 1 of 1 task in the last hour 1 × Made first Pause",
        "throwing failed 5 of 5 tasks in the last hour 5 × Made later … Pause",
        "erring error result 1 of 1 task in the last hour 1 × No such city Pause",
        "odd schedule broken It cannot start No such zone",
        "bad schedule failed Its last run returned an error result No such city",
      ]);
      expect(await page.locator("#latest-failed .line").allInnerTexts()).toEqual([
        "Made first",
        ...[4, 3, 2, 1].map((n) => `Made later ${n}`),
      ]);
      await button(page.locator("#trouble"), "Pause throwing").click();
      await shows(page, "throwing paused", "#trouble");

      // As when there are too many failures to sort within a statement's time limit.
      await sql`create or replace function taskledger._cause(message text) returns text
        language plpgsql as 'begin raise query_canceled; end'`;
      await page.reload();
      await shows(page, "Sorting them by cause took too long", "#trouble");
      await shows(page, "server down", "#trouble");
    });
  });
});
