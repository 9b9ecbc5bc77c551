import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import type { SecretKey } from "../auth/secret-key.js";
import type { Database } from "../db/database.js";
import { isOutage } from "../errors.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { formatCursor, parseCursor, reopen } from "./cursor.js";
import { concerns, type Interest, type LedgerEvent, toOccurrence } from "./event.js";
import { FEED_POLL_MS, type Feed } from "./feed.js";
import { type Outcome, type Post, post } from "./post.js";
import type { Subscription, Subscriptions, Target } from "./subscriptions.js";

// With no subscription, this is how soon another process's first one is noticed here.
const IDLE_POLL_MS = 10_000;
// Rounds get slow with many subscriptions. They then pause longer, so as not to slow the queue.
const PAUSE_PER_MS = 4;
// Further events stay in the history until the receiver has taken these.
const MAX_WAITING = 1000;
const POSTS_AT_ONCE = 10;
const RECEIVERS_AT_ONCE = 100;
// Twice the sender's time-out.
const CLAIM_SECONDS = 10;

const REVOKED = { code: -32024, message: "Forbidden", data: { reason: "The API key was revoked" } };

interface Live extends Interest, Pick<Subscription, "id" | "notBefore" | "origin"> {
  cursor: string | null;
  hasEnded: boolean;
  isFull: boolean;
  isDue: boolean;
}

interface Claimed extends Pick<Subscription, "id" | "encrypted" | "failedSince"> {
  cursor: string;
  posts: { id: string; eventId: number | null }[];
  events: LedgerEvent[];
  /** The two lowest event ids that wait, these posts included. */
  firstWaiting: number[];
}

const HAS_KEY = `(s.api_key_id is null or exists (
  select from taskledger.api_keys k where k.id = s.api_key_id and k.revoked_at is null))`;

/** Queues each subscription's events, and posts them. Any number may run at once. */
export class Webhooks {
  readonly #busy = new Map<string, Promise<void>>();
  readonly #stopping = new AbortController();
  #runner: Periodic | undefined;

  constructor(
    private readonly db: Database,
    private readonly feed: Feed,
    private readonly subscriptions: Subscriptions,
    private readonly key: SecretKey,
    private readonly trustedOrigins: string[],
    private readonly log: Log,
  ) {
    setMaxListeners(0, this.#stopping.signal);
  }

  /** Starts, or looks again at once. A process with no key can post nothing, and does not look. */
  wake(): void {
    if (this.key.ids.length === 0 || this.#stopping.signal.aborted) return;
    this.#runner ??= new Periodic(IDLE_POLL_MS, this.log, () => this.#round());
    this.#runner.runSoon();
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#runner?.stop();
    await Promise.all(this.#busy.values());
  }

  async #round(): Promise<number | undefined> {
    const start = performance.now();
    const all = await this.db.query<Live>(
      `select id, owner, event, arguments, scopes, cursor, not_before, origin,
         expires_at <= now() or not ${HAS_KEY} as has_ended,
         exists (select from taskledger.webhook_posts
           where subscription_id = s.id offset ${MAX_WAITING}) as is_full,
         split_part(encrypted, '.', 1) = any ($1::text[]) and exists (
           select from taskledger.webhook_posts
           where subscription_id = s.id and next_at <= now()) as is_due
       from taskledger.subscriptions s order by random()`,
      [this.key.ids],
    );
    if (all.length === 0) return undefined;
    const live = all.filter(({ hasEnded }) => !hasEnded);
    if (live.length < all.length) await this.#removeEnded();
    for (const each of live) if (each.isDue) this.#inBackground(each.id, () => this.#send(each));
    const hasMore = await this.#queue(live.filter(({ isFull }) => !isFull));
    return hasMore ? 0 : Math.max(FEED_POLL_MS, (performance.now() - start) * PAUSE_PER_MS);
  }

  /** Returns whether another round should follow at once. */
  async #queue(live: Live[]): Promise<boolean> {
    const advances = [];
    for (const subscription of live) {
      const { id, cursor: was, notBefore } = subscription;
      if (was === null) continue;
      const page = await this.feed.read(parseCursor(was), FEED_POLL_MS / 2);
      const becomes = formatCursor(page.after());
      if (becomes === was) continue;
      const own = page.events.filter((event) => concerns(subscription, event));
      const events = own.filter((event) => !isSkipped(event, notBefore)).map((event) => event.id);
      const gap = page.truncated || events.length < own.length;
      advances.push({ id, was, becomes, events, gap, hasMore: page.hasMore });
    }
    if (advances.length === 0) return false;
    const moved = await this.db.value<number>("taskledger._queue_posts($1::text::json)", [
      JSON.stringify(advances),
    ]);
    return moved > 0 && advances.some(({ events, hasMore }) => hasMore || events.length > 0);
  }

  /** The receiver of a revoked key's subscription is told so, with one try. */
  async #removeEnded(): Promise<void> {
    const ended = await this.db.query<Pick<Subscription, "id" | "encrypted"> & { told: boolean }>(
      `delete from taskledger.subscriptions where id in (
         select id from taskledger.subscriptions s where expires_at <= now() or not ${HAS_KEY}
         for update skip locked)
       returning id, encrypted, expires_at <= now() as told`,
    );
    for (const { id, encrypted, told } of ended) {
      const target = !told && this.subscriptions.targetOf({ id, encrypted });
      if (!target) continue;
      const webhookId = `msg_terminated_${randomUUID()}`;
      const body = { type: "terminated", error: REVOKED };
      this.#inBackground(webhookId, async () => {
        await this.#post(target, { subscriptionId: id, webhookId, body });
      });
    }
  }

  /** A slow receiver must hold up no other. */
  #inBackground(name: string, work: () => Promise<void>): void {
    if (this.#busy.has(name) || this.#busy.size >= RECEIVERS_AT_ONCE) return;
    const done = work().catch((err: unknown) => {
      if (!isOutage(err)) this.log.error({ err, subscription: name }, "a webhook cannot be sent");
    });
    this.#busy.set(
      name,
      done.finally(() => this.#busy.delete(name)),
    );
  }

  /** Sends what is due, until a post fails. */
  async #send({ id, origin }: Live): Promise<void> {
    while (!this.#stopping.signal.aborted) {
      const claimed = await this.#claim(id);
      const target = claimed && this.subscriptions.targetOf(claimed);
      if (!claimed || !target || claimed.posts.length === 0) return;
      const outcomes = await Promise.all(
        claimed.posts.map(async (each): Promise<Outcome & { id: string }> => {
          const message = messageOf(claimed, each);
          return { ...each, ...(message ? await this.#post(target, message) : { end: "lost" }) };
        }),
      );
      const having = (...ends: Outcome["end"][]): string[] =>
        outcomes.filter(({ end }) => ends.includes(end)).map((each) => each.id);
      // A post aborted by a shutdown is not a failure. It is sent again when its claim lapses.
      const isStopping = this.#stopping.signal.aborted;
      const failed = isStopping ? [] : having("failed");
      const error = isStopping ? undefined : outcomes.find((each) => each.error)?.error;
      await this.db.value(
        "taskledger._record_posts($1, $2::uuid[], $3::uuid[], $4, $5, $6)::text",
        [
          id,
          having("accepted", "declined", "lost"),
          failed,
          having("accepted").length > 0,
          error ?? null,
          outcomes.some(({ end }, n) => end === "lost" && claimed.posts[n]?.eventId !== null),
        ],
      );
      if (failed.length === 0) continue;
      if (!claimed.failedSince)
        this.log.warn({ subscription: id, origin, cause: error }, "a webhook failed; retrying");
      return;
    }
  }

  async #claim(id: string): Promise<Claimed | undefined> {
    const [claimed] = await this.db.query<Claimed>(
      `with live as (
         select * from taskledger.subscriptions s where id = $1 and expires_at > now() and ${HAS_KEY}
       ), taken as (
         update taskledger.webhook_posts set next_at = now() + interval '${CLAIM_SECONDS} seconds'
         where id = any (array(
           select id from taskledger.webhook_posts
           where subscription_id = (select id from live) and next_at <= now()
           order by event_id nulls first limit ${POSTS_AT_ONCE} for no key update skip locked))
         returning id, event_id as "eventId"
       )
       select id, encrypted, cursor, failed_since,
         (select coalesce(json_agg(taken order by "eventId"), '[]') from taken) as posts,
         taskledger._events(array(select "eventId" from taken)) as events,
         to_json(array(
           select event_id from taskledger.webhook_posts
           where subscription_id = $1 and event_id is not null order by event_id limit 2
         )) as first_waiting
       from live`,
      [id],
    );
    return claimed;
  }

  #post(target: Target, message: Post): Promise<Outcome> {
    return post(target, message, this.trustedOrigins, this.#stopping.signal);
  }
}

/** Whether the event is erased, or older than the client wants. */
export function isSkipped({ owner, at }: LedgerEvent, notBefore: Date | null): boolean {
  return owner === null || (notBefore !== null && at < notBefore.getTime());
}

/** Undefined if the event was pruned or erased while it waited. */
function messageOf(claimed: Claimed, { id, eventId }: Claimed["posts"][number]): Post | undefined {
  // The receiver stores this cursor, so it must not be past another event that still waits.
  const waiting = claimed.firstWaiting.find((other) => other !== eventId);
  const cursor = formatCursor(reopen(parseCursor(claimed.cursor), waiting));
  const subscriptionId = claimed.id;
  if (eventId === null)
    return { subscriptionId, webhookId: `msg_gap_${id}`, body: { type: "gap", cursor } };
  const event = claimed.events.find((each) => each.id === eventId);
  if (!event || event.owner === null) return undefined;
  return { subscriptionId, webhookId: `msg_${id}`, body: { ...toOccurrence(event), cursor } };
}
