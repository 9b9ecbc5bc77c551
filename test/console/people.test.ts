import { json, z } from "taskledger";
import { expect, test } from "vitest";
import { describeInChromium, openPage } from "../support/browser.js";
import { ADMIN, startWithPeople } from "../support/people.js";

const MARKUP = "<script>alert(1)</script>";
const request = { schema: z.object({ note: z.string().min(3) }), approvers: "finance" };
const pay = async (ctx, { message }) => json(await ctx.elicit("ok", { ...request, message }));

async function ask(ledger, message, owner = "ann") {
  const id = await ledger.submit("pay", { message }, { owner });
  return ledger.reaches(id, "waiting for an answer");
}

function visit(ledger, key, path, form) {
  return fetch(`${ledger.url}/console${path}`, {
    method: form ? "POST" : "GET",
    body: form && new URLSearchParams(form),
    headers: { cookie: `taskledger_key=${encodeURIComponent(key)}`, origin: ledger.url },
    redirect: "manual",
  });
}

describeInChromium("the inbox", () => {
  test("shows an approver the questions for them as they come, and takes their answer", async () => {
    const ledger = await startWithPeople({ pay });
    await ask(ledger, "Mine?", "bob");
    const page = await openPage();
    const shows = (text) => expect.poll(() => page.locator("main").innerText()).toContain(text);
    await page.goto(`${ledger.url}/console`);
    await page.getByLabel("Key or token").fill("bob,finance");
    await page.getByRole("button", { name: "Sign in" }).click();
    await shows("Nothing waits for your approval");
    expect(await page.locator("nav a").allInnerTexts()).toEqual(["Approvals"]);

    const id = await ask(ledger, MARKUP);
    await shows(MARKUP);
    await shows("ann asked with pay");
    for (const [note, reply] of [
      ["no", "Invalid answer"],
      ["fine", "Answered by bob"],
    ]) {
      await page.getByLabel("note").fill(note);
      await page.keyboard.press("Enter");
      await shows(reply);
    }
    const { result } = await ledger.wait(id);
    expect(result.structuredContent).toMatchObject({ content: { note: "fine" }, by: "bob" });
    expect(page.problems).toEqual([]);
  });
});

test("an approver gets no other page, and neither the owner nor an admin approves", async () => {
  const ledger = await startWithPeople({ pay });
  const id = await ask(ledger, "Pay?");
  const task = `/tasks/${id}`;
  const form = { question: "ok", reply: "accept", field0: "fine" };
  const status = async (...how) => (await visit(ledger, ...how)).status;
  expect((await visit(ledger, "bob,finance", "")).headers.get("location")).toBe(
    "/console/approvals",
  );
  for (const path of ["/tasks", task, `${task}/files/output`, "/schedules"])
    expect(await status("bob,finance", path)).toBe(403);
  for (const action of ["cancel", "retry", "send"])
    expect(await status("bob,finance", `${task}/${action}`, form)).toBe(403);

  for (const key of [`olga,${ADMIN}`, `ann,finance,${ADMIN}`]) {
    expect(await status(key, `${task}/answer`, form)).toBe(403);
    expect(await status(key, "/approvals", { ...form, question: `${id}/ok` })).toBe(403);
  }
  expect(await status(`cat,finance,${ADMIN}`, `${task}/answer`, form)).toBe(303);
  const late = await visit(ledger, "bob,finance", "/approvals", { ...form, question: `${id}/ok` });
  expect([late.status, await late.text()]).toEqual([
    409,
    expect.stringContaining("cat has already"),
  ]);
});

test("an operator sends a message from a task's page, which keeps one that is refused", async () => {
  const ledger = await startWithPeople({
    chat: { messages: z.string().max(10), handler: (ctx) => ctx.receive("first") },
  });
  const id = await ledger.submit("chat");
  const key = `olga,${ADMIN}`;
  const send = (message) => visit(ledger, key, `/tasks/${id}/send`, { message });
  expect(await (await visit(ledger, key, `/tasks/${id}`)).text()).toContain(`${id}/send"`);
  const refused = await (await send(MARKUP)).text();
  expect(refused).toMatch(/Invalid message for chat.*&lt;script&gt;.*<\/textarea>/s);
  await send("go on");
  expect(await ledger.text(id)).toBe("go on");
});
