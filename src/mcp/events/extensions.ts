// The SDK would deliver webhooks from the memory of one process. So one extension lists, polls and
// streams, and another only takes subscriptions: it never emits, and `Webhooks` delivers.
import {
  type CheckContext,
  type EventResult,
  EventsError,
  EventsExtension,
  type EventsOptions,
} from "@modelcontextprotocol/server/ext/events";
import { nodeWebhookSender } from "@modelcontextprotocol/server/ext/events/node";
import { z } from "zod";
import { LedgerError } from "../../errors.js";
import { formatCursor, parseCursor } from "../../events/cursor.js";
import { concerns, type EventName, type Interest, toOccurrence } from "../../events/event.js";
import type { Events } from "../../events/events.js";
import { FEED_POLL_MS, type Feed } from "../../events/feed.js";
import type { Service } from "../request.js";
import { toRpcError } from "../rpc.js";

const LONGEST_GRANT_MS = 24 * 3_600_000;

// Others' events fill most pages of a busy history, so one request reads on through several.
const PAGES_PER_CHECK = 10;

const DESCRIPTIONS: Record<EventName, string> = {
  "task.finished": "One of your tasks has completed, failed or been cancelled.",
  "task.input_required": "One of your tasks has a question for you.",
  "approval.requested":
    "A task waits for approval: one of your own, or one that asks for a scope of yours.",
};

const schemas = {
  inputSchema: z.strictObject({
    taskId: z
      .string()
      .regex(/^[0-9a-f-]{36}$/, "expected a task's id")
      .optional()
      .describe("Only this task, and its children's questions"),
    tool: z.string().max(255).optional().describe("Only the tasks of this tool"),
  }),
  payloadSchema: z.object({
    taskId: z.string(),
    tool: z.string(),
    owner: z.string(),
    status: z.enum(["working", "input_required", "completed", "failed", "cancelled"]),
  }),
};

type Data = z.input<typeof schemas.payloadSchema>;

export function createExtensions(
  { settings, log }: Service,
  { feed, key, subscriptions }: Events,
): { reader: EventsExtension; subscriber: EventsExtension } {
  /** The SDK would show any error's message to the client. */
  const refuse = (thrown: unknown): never => {
    const { message } = toRpcError(thrown, log);
    const kind = thrown instanceof LedgerError && thrown.kind;
    if (kind === "invalid") throw new EventsError("invalidParams", message);
    if (kind !== "limit") throw new Error(message);
    throw new EventsError("resourceExhausted", message, { limit: "principalSubscriptions" });
  };

  const options: EventsOptions = {
    getPrincipal: (context) => context.http?.authInfo?.clientId ?? null,
    // The SDK gives one principal a quarter of these. It is high so that our own limits apply
    // first.
    maxSubscriptions: 8 * settings.maxOpenStreams + 4096,
    checkIntervalMs: FEED_POLL_MS,
    defaultNextPollMs: 2000,
    pollSubscriptionTtlMs: 4000,
    onerror: (err) => log.warn({ err }, "an event could not be served"),
    ...(key.canEncrypt && {
      webhookTtlMs: LONGEST_GRANT_MS,
      webhookSender: nodeWebhookSender(),
      trustedOrigins: settings.webhookOrigins,
    }),
  };
  const reader = new EventsExtension(options);
  const subscriber = new EventsExtension({
    ...options,
    webhookStore: {
      get: (id) => subscriptions.get(id).catch(refuse),
      put: (record) => subscriptions.put(record).catch(refuse),
      delete: (id) => subscriptions.delete(id).catch(refuse),
      // Only for emitting.
      async *listByName() {},
    },
  });

  for (const [name, description] of Object.entries(DESCRIPTIONS)) {
    subscriber.registerEvent(name, { ...schemas, emitOnly: true, replay: false });
    reader.registerEvent(name, {
      ...schemas,
      description,
      check(context, args, cursor) {
        const interest = {
          ...JSON.parse(context.principal as string),
          event: name,
          arguments: args,
        };
        return check(feed, interest, context, cursor).catch(refuse);
      },
    });
  }
  return { reader, subscriber };
}

async function check(
  feed: Feed,
  interest: Interest,
  { mode, maxEvents = 1 }: CheckContext,
  from: string | null,
): Promise<EventResult<Data>> {
  if (from === null) return { events: [], cursor: formatCursor(await feed.present()) };
  let cursor = parseCursor(from);
  for (let pages = 1; ; pages++) {
    const page = await feed.read(cursor, mode === "poll" ? 0 : FEED_POLL_MS / 2);
    const own = page.events.filter((event) => concerns(interest, event));
    const kept = own.filter(({ owner }) => owner !== null);
    const next = kept[maxEvents];
    cursor = page.after(next && next.id - 1);
    const truncated = page.truncated || kept.length < own.length;
    if (page.hasMore && own.length === 0 && !truncated && pages < PAGES_PER_CHECK) continue;
    return {
      events: kept.slice(0, maxEvents).map(toOccurrence),
      cursor: formatCursor(cursor),
      hasMore: page.hasMore || next !== undefined,
      truncated,
    };
  }
}
