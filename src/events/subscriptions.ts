// The rows of webhook subscriptions. The SDK checks a request, verifies its URL and rotates its
// secret through `WebhookSubscriptionStore`. What it would keep in memory is added by `grant`.
import type {
  WebhookSubscriptionRecord,
  WebhookSubscriptionStore,
} from "@modelcontextprotocol/server/ext/events";
import { eq } from "drizzle-orm";
import type { SecretKey } from "../auth/secret-key.js";
import { build, type Database } from "../db/database.js";
import { subscriptions } from "../db/schema/index.js";
import { LedgerError } from "../errors.js";
import { formatCursor, parseCursor, reopen } from "./cursor.js";

export type Subscription = typeof subscriptions.$inferSelect;

/** What is encrypted. A URL is often a secret too. */
export type Target = Pick<WebhookSubscriptionRecord, "url" | "secret" | "previousSecret">;

export interface Grant extends Pick<Subscription, "scopes" | "apiKeyId" | "notBefore"> {
  expiresAt: Date;
  /** Where a new subscription begins. A live one keeps its place. */
  cursor: string;
}

interface Granted extends Pick<Subscription, "lastDeliveryAt" | "lastError" | "failedSince"> {
  /** The receiver has accepted every event before it. */
  cursor: string;
  isNew: boolean;
  /** The receiver has not yet been told of skipped events. */
  hasGap: boolean;
}

export class Subscriptions implements Omit<WebhookSubscriptionStore, "listByName"> {
  constructor(
    private readonly db: Database,
    private readonly key: SecretKey,
  ) {}

  /** Undefined if this process lacks its key. */
  targetOf({ id, encrypted }: Pick<Subscription, "id" | "encrypted">): Target | undefined {
    const json = this.key.decrypt(encrypted, `subscription ${id}`);
    return json === undefined ? undefined : JSON.parse(json);
  }

  /** Without the key it finds none, so a refresh verifies the URL again and encrypts it anew. */
  async get(id: string): Promise<WebhookSubscriptionRecord | undefined> {
    const [row] = await this.db.run(
      build.select().from(subscriptions).where(eq(subscriptions.id, id)),
    );
    const target = row && this.targetOf(row);
    if (!row || !target) return undefined;
    return {
      ...target,
      id,
      principal: row.owner,
      name: row.event,
      arguments: row.arguments,
      createdAt: row.createdAt.getTime(),
      expiresAt: row.expiresAt.getTime(),
    };
  }

  async put(record: WebhookSubscriptionRecord): Promise<void> {
    const { id, url, secret, previousSecret } = record;
    const target: Target = { url, secret, previousSecret };
    await this.db.value("taskledger._put_subscription($1, $2, $3, $4::text::json, $5, $6)", [
      id,
      record.principal,
      record.name,
      JSON.stringify(record.arguments),
      new URL(url).origin,
      this.key.encrypt(JSON.stringify(target), `subscription ${id}`),
    ]);
  }

  async delete(id: string): Promise<boolean> {
    const deleted = await this.db.run(
      build
        .delete(subscriptions)
        .where(eq(subscriptions.id, id))
        .returning({ id: subscriptions.id }),
    );
    return deleted.length > 0;
  }

  /** Starts or renews the delivery of a subscription that `put` has stored. */
  async grant(id: string, grant: Grant): Promise<Granted> {
    const [row] = await this.db.query<Granted & { firstWaiting: number | null }>(
      // The posts are read with the cursor of the same snapshot, which the update may not have.
      `with before as (select cursor from taskledger.subscriptions where id = $1)
       update taskledger.subscriptions s
       set scopes = $2::text[], api_key_id = $3, expires_at = $4::text::timestamptz,
         cursor = coalesce(s.cursor, $5),
         not_before = case when s.cursor is null then $6::text::timestamptz else s.not_before end
       from before where s.id = $1
       returning coalesce(before.cursor, $5) as cursor, before.cursor is null as is_new,
         last_delivery_at, last_error, failed_since,
         (select min(event_id) from taskledger.webhook_posts where subscription_id = $1) as first_waiting,
         exists (select from taskledger.webhook_posts
           where subscription_id = $1 and event_id is null) as has_gap`,
      [
        id,
        grant.scopes,
        grant.apiKeyId,
        grant.expiresAt.toISOString(),
        grant.cursor,
        grant.notBefore?.toISOString() ?? null,
      ],
    );
    if (!row)
      throw new LedgerError("unavailable", "The subscription has just ended. Subscribe again.");
    const safe = reopen(parseCursor(row.cursor), row.firstWaiting ?? undefined);
    return { ...row, cursor: formatCursor(safe) };
  }
}
