// Turns approvals, and another server's questions, into questions of the task.
import { once } from "node:events";
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import { NonRetryableError } from "../errors.js";
import type { Answer, Form } from "../task/question.js";
import type { ElicitReply, TaskContext } from "../tools/context.js";
import type { Ask } from "./question-router.js";

const NO_FIELDS = { type: "object", properties: {} };
const EMPTY_ROUND_MS = 1000;

/** Returns only once an approver has accepted. */
export async function approve(
  ctx: TaskContext,
  { server, listing }: { server: { name: string }; listing: Listing },
  args: unknown,
  approvers: string,
): Promise<void> {
  const reply = await ctx.elicit("approval", {
    message: `Let ${ctx.auth.owner} call ${listing.name} on the server "${server.name}" with these arguments?\n${visibleJson(args)}`,
    schema: NO_FIELDS,
    approvers,
  });
  // The form has no fields, but whoever answers { "approve": false } means no.
  if (reply.action === "accept" && !Object.values(reply.content).includes(false)) return;
  throw new NonRetryableError("The call was not approved, so it was not sent.");
}

/** Characters that hide or reorder text are spelt out, so that the approver reads what is sent. */
function visibleJson(value: unknown): string {
  return JSON.stringify(value, null, 2).replace(/[\p{Cf}\p{Zl}\p{Zp}\x7f-\x9f]/gu, (found) =>
    found.replace(/[\s\S]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`),
  );
}

/** A 2026 server keeps no call open while it asks, so the task parks like any other. */
export async function askBetweenRounds(
  ctx: TaskContext,
  round: number,
  forms: Record<string, Form>,
): Promise<Record<string, Answer> | undefined> {
  const asked = Object.entries(forms).map(async ([key, form], index) => [
    key,
    answerOf(await elicit(ctx, `question-${round}-${index + 1}`, form)),
  ]);
  if (asked.length > 0) return Object.fromEntries(await Promise.all(asked));
  await ctx.sleep(`pause-${round}`, EMPTY_ROUND_MS);
}

/**
 * The call stays open while the server asks, so a step runs meanwhile to keep the task from
 * parking.
 */
export function askDuringCall(ctx: TaskContext, round: number): Ask {
  let count = 0;
  return async (form, withdrawn) => {
    const name = `question-${round}-${++count}`;
    await ctx.step(`${name}-asked`, () => true);
    const { value } = await ctx.race({
      answered: elicit(ctx, name, form),
      withdrawn: ctx.step(`${name}-withdrawn`, async ({ signal }) => {
        if (!withdrawn.aborted) await once(withdrawn, "abort", { signal });
      }),
    });
    return value ? answerOf(value) : { action: "cancel" };
  };
}

/** Closes the questions that a call left open when its worker stopped. */
export async function withdrawQuestions(ctx: TaskContext, round: number): Promise<void> {
  for (let count = 1; ; count++) {
    const name = `question-${round}-${count}`;
    if (!(await ctx.step(`${name}-asked`, () => false))) return;
    await ctx.race({
      now: Promise.resolve(),
      left: ctx.elicit(name, { message: "", schema: NO_FIELDS }),
    });
  }
}

function elicit(ctx: TaskContext, name: string, form: Form): Promise<ElicitReply<unknown>> {
  return ctx.elicit(name, { message: form.message, schema: form.requestedSchema });
}

function answerOf(reply: ElicitReply<unknown>): Answer {
  if (reply.action === "accept")
    return { action: "accept", content: reply.content as Answer["content"] };
  return { action: reply.action === "decline" ? "decline" : "cancel" };
}
