// A task's questions that send a person to a page: ours for connecting, or a server's own.
import { z } from "zod";
import { ADMIN_SCOPE } from "../../auth/visitor.js";
import { NonRetryableError, type TaskError } from "../../errors.js";
import { type LinkRequest, linkForm } from "../../questions/link.js";
import type { ElicitReply, TaskContext } from "../../tools/context.js";
import type { Server } from "../server.js";
import { type Need, NeedError } from "./need.js";

const URL_REQUIRED = -32042;
// After a link is opened, the call is tried this often, over two minutes, before it is shown again.
const TRIES_PER_LINK = 15;
const urlsRequired = z.object({
  elicitations: z
    .array(z.object({ message: z.string(), url: z.url({ protocol: /^https?$/ }) }))
    .min(1),
});

/** For a step's `catch`: returns a missing connection as the step's value, so the step succeeds. */
export function asNeed(error: unknown): Need {
  if (error instanceof NeedError) return error.need;
  throw error;
}

/**
 * Parks the task until the person has connected, or has said to try again. Throws if they decline.
 * With `hasCall`, the server took the call earlier, and cannot be asked how it ended.
 */
export async function awaitConnection(
  ctx: TaskContext,
  main: Server,
  round: number,
  { connectionId, version, isShared, message, path }: Need,
  hasCall = false,
): Promise<void> {
  const { store } = main.host.identities;
  const question = `connect-${round}-`;
  const note = (): Promise<void> =>
    store.addWait({ taskId: ctx.taskId, question, connectionId, version });
  const asker = await ctx.step(`${question}noted`, () => note().then(() => ctx.taskId));
  // A resumed task inherits the earlier task's steps but not its wait row, so it starts over.
  if (asker !== ctx.taskId) return;

  const text = hasCall ? `${message} It already has the call, which is not sent again.` : message;
  const ask = (name: string, more: Partial<LinkRequest>): Promise<ElicitReply<unknown>> =>
    ctx.elicit(question + name, { ...linkForm(text, path), ...more });
  // With authentication off, the only owner is the operator.
  const asksOperator = isShared && ctx.auth.owner !== "local";
  let reply = await ask("link", asksOperator ? { approvers: ADMIN_SCOPE } : {});
  // A client accepts as soon as its user agrees to open the link.
  if (reply.action === "accept" && !asksOperator) {
    const isDone = await ctx.step(
      `${question}checked`,
      () =>
        !main.identity.asksFor(ctx.auth.owner, connectionId) ||
        store.hasChanged(connectionId, version),
    );
    if (!isDone) reply = await ask("done", { isOpened: true });
  }
  await ctx.step(`${question}ended`, () => store.removeWait(ctx.taskId));
  if (reply.action === "accept") return;
  const declined = `Connecting to the server "${main.name}" was declined`;
  throw new NonRetryableError(
    hasCall
      ? `${declined} after it had taken the call: outcome unknown. Check whether the call had its effect before you make it again.`
      : `${declined}, so the call was not sent.`,
  );
}

/** A 2025 server refuses a call with the error -32042 until a person has been to its links. */
export class RequiredLinks {
  #triesLeft = 0;
  #shown: string | undefined;

  constructor(private readonly ctx: TaskContext) {}

  /** Returns whether to send the call again. */
  async follow(round: number, error: TaskError | undefined): Promise<boolean> {
    const links =
      error?.code === URL_REQUIRED && urlsRequired.safeParse(error.data).data?.elicitations;
    if (!links) return false;
    const shown = JSON.stringify(links.map(({ message }) => message));
    // Nothing tells a parked task that the person is done.
    if (shown === this.#shown && this.#triesLeft-- > 0) {
      await this.ctx.sleep(`link-${round}`, (TRIES_PER_LINK - this.#triesLeft) * 1000);
      return true;
    }
    for (const [index, { message, url }] of links.entries()) {
      const reply = await this.ctx.elicit(`link-${round}-${index + 1}`, linkForm(message, url));
      if (reply.action !== "accept") return false;
    }
    this.#shown = shown;
    this.#triesLeft = TRIES_PER_LINK;
    return true;
  }
}
