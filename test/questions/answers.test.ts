import { json, NonRetryableError, z } from "taskledger";
import { expect, test } from "vitest";
import { describeOnPostgres, freshDatabase } from "../support/database.js";
import { fail } from "../support/handlers.js";
import { ADMIN, startWithPeople } from "../support/people.js";
import { cli } from "../support/processes.js";

const BOB = "bob,finance";
const schema = z.object({ n: z.int().refine((n) => n % 2 === 0, "must be even") });
const ask = (ctx) => ctx.elicit("ok", { message: "How many?", schema, approvers: "finance" });

const start = async (ledger, tool, owner = "ann") =>
  ledger.reaches(await ledger.submit(tool, {}, { owner }), "waiting for an answer");

describeOnPostgres("an approver's answers", () => {
  test("are listed once each and only to them, until either person is erased", async () => {
    const { url: databaseUrl } = await freshDatabase();
    const erase = (owner) =>
      cli(["erase", "--owner", owner, "--yes"], { env: { DATABASE_URL: databaseUrl } });
    const broken = (ctx) => ask(ctx).then(() => fail(new NonRetryableError("broken")));
    const ledger = await startWithPeople({ broken }, { databaseUrl });
    const answers = async (key, query = "") => (await ledger.api(key, `/answers${query}`))[1];
    const answer = async (id, body) => (await ledger.api(BOB, `/tasks/${id}/answer`, body))[1];
    const [first, second] = [await start(ledger, "broken"), await start(ledger, "broken", "dan")];
    const refused = "n: must be even.";
    expect(await answer(first, { name: "ok", content: { n: 1 } })).toMatchObject({ refused });
    expect(await answer(first, { name: "ok#2", content: { n: 2 } })).not.toHaveProperty("refused");
    await answer(second, { name: "ok", action: "decline" });
    await ledger.wait(await ledger.retry((await ledger.wait(first)).id, { resume: true }));

    const asked = { tool: "broken", message: "How many?", answeredAt: expect.any(String) };
    expect((await answers(BOB)).answers).toMatchObject([
      { ...asked, taskId: second, owner: "dan", action: "decline" },
      { ...asked, taskId: first, action: "accept", content: { n: 2 } },
      { ...asked, taskId: first, content: { n: 1 }, refused },
    ]);
    expect(await answers(BOB, "?limit=1")).toMatchObject({ answers: [{}], more: true });
    for (const key of ["cat,finance", "bob,legal"])
      expect((await answers(key)).answers).toEqual([]);
    await erase("ann");
    expect((await answers(BOB)).answers).toMatchObject([{ taskId: second }]);
    await erase("bob");
    expect((await answers(BOB)).answers).toEqual([]);
  });
});

test("the CLI says what the form and the tool refuse, and lists it", async () => {
  const ledger = await startWithPeople({ count: async (ctx) => json(await ask(ctx)) });
  const id = await start(ledger, "count");
  const env = { TASKLEDGER_URL: ledger.url, TASKLEDGER_KEY: BOB };
  const admin = await cli(["answer", id], { env: { ...env, TASKLEDGER_KEY: `olga,${ADMIN}` } });
  expect(admin.stderr).toMatch(/^[^?]*Only someone with the scope finance/);
  const { code, stdout, stderr } = await cli(["answer", id], { env, input: "1.5\n3\n" });
  expect([code, stdout]).toEqual([1, ""]);
  expect(stderr).toMatch(/n: Enter a whole number\..*did not accept.*n: must be even/s);
  const listed = await cli(["approvals", "--answered"], { env });
  expect(listed.stdout).toMatch(/count +Not accepted +n: 3 \(n: must be even\.\) +How many\?/);
});

test("each rule of a form is put in a plain sentence", async () => {
  const cases = {
    missing: [z.string(), undefined, "Fill this in."],
    long: [z.string().max(1), "ab", "Enter at most 1 character."],
    code: [z.string().regex(/^\d+$/), "a", "Enter text that fits the pattern /^\\d+$/."],
    email: [z.email(), "a", "Enter an email address, such as name@example.com."],
    low: [z.number().min(1000), 1, "Enter 1,000 or more."],
    zero: [z.number().positive(), 0, "Enter more than 0."],
    step: [z.number().multipleOf(5), 1, "Enter a multiple of 5."],
    huge: [z.number(), "12345678901234567890", "Enter a number of at most 15 digits."],
    sure: [z.boolean(), undefined, "Choose yes or no."],
    size: [z.enum(["s", "m"]), "l", "Choose one of these: s, m."],
    few: [z.array(z.enum(["a", "b"])).min(1), [], "Choose at least 1."],
  };
  const column = (at) => Object.entries(cases).map(([name, row]) => [name, row[at]]);
  const form = { message: "?", schema: z.object(Object.fromEntries(column(0))) };
  const ledger = await startWithPeople({ fill: (ctx) => ctx.elicit("q", form) });
  const answer = { action: "accept", content: Object.fromEntries(column(1)) };
  const sentences = column(2).map((pair) => pair.join(": "));
  await expect(ledger.answer(await start(ledger, "fill"), "q", answer)).rejects.toThrow(
    `Invalid answer to "q": ${sentences.join(" ")}`,
  );
});
