// Runs a call to another server as a task. The step `send-n` is stored before the call is sent, so
// a replay that finds it without `reply-n` knows that the call may have taken effect.
import { RetryAfterError } from "../errors.js";
import type { ToolResult } from "../task/result.js";
import type { TaskContext } from "../tools/context.js";
import { type Bookmark, Bookmarks, lastBookmark } from "./bookmarks.js";
import { asNeed, awaitConnection, RequiredLinks } from "./identity/asking.js";
import { askBetweenRounds, QuestionsDuringCall } from "./questions.js";
import type { Reply } from "./reply.js";
import { Permit } from "./rules/permit.js";
import {
  errorOf,
  failureText,
  hasRetry,
  isRepeatable,
  type Sending,
  sendOnce,
  type Target,
} from "./send-once.js";
import { SHORTEST_PAUSE_MS, type Turn, takeTurn } from "./turn.js";

const STOPPED: Reply = {
  kind: "unanswered",
  cause: "The worker that sent it stopped",
  stopped: true,
};

// The signals of the runs whose call no other worker could resume or safely repeat.
const irreplaceable = new WeakSet<AbortSignal>();

export const mustFinish = (signal: AbortSignal): boolean => irreplaceable.has(signal);

export async function callAsTask(
  target: Target,
  args: unknown,
  ctx: TaskContext,
): Promise<ToolResult> {
  const { server, listing, relay } = target;
  const permit = await Permit.open(target, args, ctx);

  const questions = new QuestionsDuringCall(ctx);
  const links = new RequiredLinks(ctx);
  let sending: Sending = { params: { arguments: args } };
  for (let round = 1; ; round++) {
    let turn: Turn | undefined;
    if (!sending.from) await permit.before(`send-${round}`);
    const sent = await ctx.step(`send-${round}`, async () => {
      const ask = questions.inRound(round);
      const taken = await takeTurn(server, {
        owner: ctx.auth.owner,
        what: listing.name,
        signal: ctx.signal,
        ask: ({ key, form }, withdrawn) =>
          ask({ key, form: relay.as(turn?.server).mask(form) }, withdrawn),
      }).catch(asNeed);
      if (!("call" in taken)) return { need: taken };
      turn = taken;
      turn.server.awaitedBy.delete(ctx.taskId);
      const { from } = sending;
      if (!from && !(await permit.holds())) {
        turn.call.end();
        return false;
      }
      if (!isRepeatable(target) && !(from && outlastsUs(from))) irreplaceable.add(ctx.signal);
      return { taskId: ctx.taskId, at: Date.now() };
    });
    // The rules changed while it waited for its turn.
    if (sent === false) continue;
    if (sent?.need) {
      await awaitConnection(ctx, server, round, sent.need, sending.from !== undefined);
      continue;
    }
    sending.sent ??= sent;
    const fresh = turn && (await sendWithBookmarks(target, turn, sending, ctx, round));
    if (fresh?.kind === "result" && !fresh.result.isError) return fresh.result;

    let reply: Reply = (await ctx.step(`reply-${round}`, () => ({
      ...(fresh ?? STOPPED),
      taskId: ctx.taskId,
    }))) as Reply;
    // In a resumed task, a call that the server is known to have failed is sent again.
    const resumed = (reply as { taskId?: string }).taskId !== ctx.taskId;
    if (reply.kind === "unanswered" && reply.stopped) {
      const at = (await lastBookmark(ctx, round)) ?? sending.from;
      if (at) reply = { kind: "left", cause: reply.cause, at };
    }
    if (!fresh && ["left", "unanswered"].includes(reply.kind)) await questions.recall(round);

    sending = reply.kind === "left" ? { ...sending, from: reply.at } : { params: sending.params };

    if (reply.kind === "asks") {
      if (turn?.server.owner) turn.server.awaitedBy.add(ctx.taskId);
      const answers = await askBetweenRounds(ctx, round, reply.forms);
      const inputResponses = answers && { ...reply.roots, ...answers };
      sending.params = { arguments: args, inputResponses, requestState: reply.requestState };
    } else if (reply.kind === "result") {
      if (!resumed) return reply.result;
    } else if (reply.kind === "unsent" && reply.need) {
      await awaitConnection(ctx, server, round, reply.need);
    } else if (reply.kind === "unsent" || reply.kind === "left") {
      const pauseMs = reply.pauseMs || Math.min(round, 30) * SHORTEST_PAUSE_MS;
      if (fresh) throw new RetryAfterError(pauseMs, failureText(target, reply));
    } else {
      if (reply.kind === "refused" && (await links.follow(round, reply.error))) continue;
      const again = isSentAgain(target, reply, resumed);
      // Throwing uses up an attempt. A worker that stopped has been counted already.
      if (fresh || !again) throw errorOf(target, reply, !again);
      await questions.withdraw();
    }
  }
}

function isSentAgain(target: Target, { kind }: Reply, resumed: boolean): boolean {
  if (kind === "refused") return hasRetry(target.rule) || resumed;
  // The same reply would most likely come again.
  return isRepeatable(target) && (kind === "unanswered" || hasRetry(target.rule) || resumed);
}

/** Whether another worker could resume the call. A child process or an SSE session ends with us. */
function outlastsUs(bookmark: Bookmark): boolean {
  return bookmark.session !== undefined && ("task" in bookmark || bookmark.stream.promised);
}

async function sendWithBookmarks(
  target: Target,
  turn: Turn,
  sending: Sending,
  ctx: TaskContext,
  round: number,
): Promise<Reply> {
  // The task that this one resumes may have cancelled the call, and then no answer would ever come.
  if (sending.from && sending.sent?.taskId !== ctx.taskId) {
    turn.call.end();
    return { kind: "unanswered", cause: "The task that sent it has ended" };
  }
  const bookmarks = new Bookmarks(
    ctx,
    round,
    sending.from !== undefined,
    () => turn.call.questions > 0,
    (stored, count) => {
      // A stream of many events could outrun what its server keeps before the next worker resumes it.
      if (count === 1 && outlastsUs(stored)) irreplaceable.delete(ctx.signal);
      else if (!isRepeatable(target)) irreplaceable.add(ctx.signal);
    },
  );
  const reply = await sendOnce(target, turn, sending, ctx, {
    bookmark: bookmarks.add,
    hasEnded: () => target.server.host.hasEnded(ctx.taskId),
  });
  await bookmarks.close();
  return reply;
}
