// Takes a task's call through the rules. They can change at any time, so what has been asked or
// refused is read from the database, and only what is still to be sent is judged.
import { persist } from "../../db/persist.js";
import { RetryAfterError } from "../../errors.js";
import { callForm, isYes } from "../../questions/call.js";
import type { Answer } from "../../task/question.js";
import { RefusedError } from "../../task/refused-error.js";
import type { TaskContext } from "../../tools/context.js";
import type { CallRecord } from "./record.js";
import { judge, type Ruled, type Verdict } from "./verdict.js";

const HELD_BACK_MS = 1000;

export class Permit {
  /** The names of the approvals that this run has been through. */
  readonly #asked = new Set<string>();
  /** The scopes of the approvers who have accepted. */
  readonly #given = new Set<string>();

  private constructor(
    private readonly target: Ruled,
    private readonly args: unknown,
    private readonly ctx: TaskContext,
    private readonly record: CallRecord,
  ) {}

  /** Returns once each approval that was ever asked for is given, whatever the rules say by now. */
  static async open(target: Ruled, args: unknown, ctx: TaskContext): Promise<Permit> {
    const record = await patiently(ctx, () => target.book.recordOf(ctx.taskId));
    const permit = new Permit(target, args, ctx, record);
    await permit.#recall();
    return permit;
  }

  /** Returns once the rules allow the step `send`, or at once if that step has already run. */
  async before(send: string): Promise<void> {
    if (this.record.steps.includes(send) || this.#verdict().kind === "send") return;
    while (!(await this.holds())) {
      const verdict = this.#verdict();
      if (verdict.kind === "ask") await this.#ask(this.#nextName(), verdict.approvers);
      else if (verdict.kind === "refuse") await this.#refuse(verdict.cause);
      else if (verdict.kind === "wait") throw new RetryAfterError(HELD_BACK_MS, verdict.cause);
    }
  }

  /** Whether the rules, as they are at this moment, let the call be sent. */
  async holds(): Promise<boolean> {
    await patiently(this.ctx, () => this.target.book.refresh().then(() => true));
    return this.#verdict().kind === "send";
  }

  #verdict(): Verdict {
    const verdict = judge(this.target, this.args, { ...this.record, scopes: this.ctx.auth.scopes });
    const isGiven = verdict.kind === "ask" && this.#given.has(verdict.approvers);
    return isGiven ? { kind: "send" } : verdict;
  }

  async #recall(): Promise<void> {
    const { refusal, approvals } = this.record;
    if (refusal) await this.#refuse(refusal);
    const declined = approvals.filter(({ answer }) => answer && !isYes(answer));
    const final = declined.find(({ resumed }) => resumed);
    if (final) await this.#refuse(declinedBy(final.by));

    for (const { resumed, name, approvers } of approvals) {
      // ctx.elicit numbers a question that it has to put again.
      const first = name.replace(/#\d+$/, "");
      if (resumed && !this.#asked.has(first)) await this.#ask(first, approvers);
    }
    // A retry is a new call, but those who declined it are asked again even if their rule has gone.
    for (const { approvers } of declined)
      if (!this.#given.has(approvers)) await this.#ask(this.#nextName(), approvers);
  }

  #nextName(): string {
    let name = "approval";
    for (let count = 2; this.#asked.has(name); count++) name = `approval-${count}`;
    return name;
  }

  async #ask(name: string, approvers: string): Promise<void> {
    const { ctx, args } = this;
    const [server, tool] = [this.target.server.name, this.target.listing.name];
    this.#asked.add(name);
    const subject = await ctx.step(`${name}-for`, async () => {
      await this.#refund();
      return { server, tool };
    });
    const prompt = `Let ${ctx.auth.owner} call ${subject.tool} on the server "${subject.server}"?`;
    const reply = await ctx.elicit(name, { ...callForm(prompt, args), approvers });
    if (reply.action === "timeout" || !isYes(reply as Answer))
      await this.#refuse(declinedBy(reply.by));
    // The task's name may since have come to stand for another server's tool.
    if (subject.server === server && subject.tool === tool) this.#given.add(approvers);
  }

  async #refuse(cause: string): Promise<never> {
    const recorded = await this.ctx.step("refusal", async () => {
      await this.#refund();
      return cause;
    });
    throw new RefusedError(recorded);
  }

  /** Refunds the task's rate limits, since this start was counted but sends nothing. */
  async #refund(): Promise<void> {
    const { db } = this.target.book;
    // A lost refund only makes the next call wait a little longer.
    await db.query("select taskledger._refund_rates($1)", [this.ctx.taskId]).catch(() => {});
  }
}

/** Waits out an outage, which must neither use up an attempt nor let a call through. */
async function patiently<Value>(
  { signal }: TaskContext,
  read: () => Promise<Value>,
): Promise<Value> {
  const value = await persist(read, () => !signal.aborted);
  signal.throwIfAborted();
  return value as Value;
}

function declinedBy(by: string | null | undefined): string {
  return `The call was declined by ${by ?? "its approvers"}, so it was not sent.`;
}
