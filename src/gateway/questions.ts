// Turns another server's questions into questions of the task.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { linkForm } from "../questions/link.js";
import type { Answer, Form } from "../task/question.js";
import type { ElicitReply, TaskContext } from "../tools/context.js";
import type { Ask } from "./open-calls.js";

const NO_FIELDS = { type: "object", properties: {} };
const EMPTY_ROUND_MS = 1000;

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
 * The questions that a server asks while a call is open. A step runs beside each, to keep the task
 * from parking.
 */
export class QuestionsDuringCall {
  /** The names of the questions from earlier runs that have not been asked again, by digest. */
  readonly #earlier = new Map<string | boolean, string>();

  constructor(private readonly ctx: TaskContext) {}

  inRound(round: number): Ask {
    let count = 0;
    return async ({ key, form }, withdrawn) => {
      const digest = createHash("sha256")
        .update(JSON.stringify([key, form]))
        .digest("base64url");
      const earlier = this.#earlier.get(digest);
      this.#earlier.delete(digest);
      const given = earlier && (await this.#ask(earlier, form, withdrawn));
      if (given || withdrawn.aborted) return given || { action: "cancel" };
      const name = `question-${round}-${++count}`;
      await this.ctx.step(`${name}-asked`, () => digest);
      return (await this.#ask(name, form, withdrawn)) ?? { action: "cancel" };
    };
  }

  /**
   * Loads the questions that an earlier run asked in this round. A repeated one keeps its answer.
   */
  async recall(round: number): Promise<void> {
    for (let count = 1; ; count++) {
      const name = `question-${round}-${count}`;
      const digest = await this.ctx.step(`${name}-asked`, (): string | boolean => false);
      if (!digest) return;
      this.#earlier.set(this.#earlier.has(digest) ? name : digest, name);
    }
  }

  /** Closes the recalled questions, since their call is to be sent anew. */
  async withdraw(): Promise<void> {
    for (const name of this.#earlier.values()) {
      await this.ctx.race({
        now: Promise.resolve(),
        left: this.ctx.elicit(name, { message: "", schema: NO_FIELDS }),
      });
    }
    this.#earlier.clear();
  }

  async #ask(name: string, form: Form, withdrawn: AbortSignal): Promise<Answer | undefined> {
    const { value } = await this.ctx.race({
      answered: elicit(this.ctx, name, form),
      withdrawn: this.ctx.step(`${name}-withdrawn`, async ({ signal }) => {
        if (!withdrawn.aborted) await once(withdrawn, "abort", { signal });
      }),
    });
    return value ? answerOf(value) : undefined;
  }
}

function elicit(ctx: TaskContext, name: string, form: Form): Promise<ElicitReply<unknown>> {
  if (form.link) return ctx.elicit(name, linkForm(form.message, form.link));
  return ctx.elicit(name, { message: form.message, schema: form.requestedSchema });
}

function answerOf(reply: ElicitReply<unknown>): Answer {
  if (reply.action === "accept")
    return { action: "accept", content: reply.content as Answer["content"] };
  return { action: reply.action === "decline" ? "decline" : "cancel" };
}
