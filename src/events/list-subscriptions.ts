import { z } from "zod";
import type { Database } from "../db/database.js";
import { parseInput } from "../errors.js";
import { identifier } from "../text.js";
import type { EventName } from "./event.js";

interface SubscriptionSummary {
  id: string;
  owner: string;
  event: EventName;
  arguments: unknown;
  /** The rest of a webhook's URL may be a secret. */
  origin: string;
  expiresAt: Date;
  waiting: number;
  lastDeliveryAt: Date | null;
  note: string | null;
}

export interface SubscriptionPage {
  subscriptions: SubscriptionSummary[];
  nextCursor?: string;
}

const subscriptionFilter = z.strictObject({
  owner: identifier.optional(),
  limit: z.coerce.number<number>().int().min(1).max(500).default(50),
  cursor: identifier.default(""),
});

/** By id. */
export async function listSubscriptions(db: Database, filter: unknown): Promise<SubscriptionPage> {
  const { owner = null, limit, cursor } = parseInput(subscriptionFilter, filter, "filter");
  const rows = await db.query<SubscriptionSummary>(
    `select id, owner, event, arguments, origin, expires_at, waiting::int, last_delivery_at, note
     from taskledger.subscription_overview
     where id > $1 and ($2::text is null or owner = $2) order by id limit $3`,
    [cursor, owner, limit + 1],
  );
  const subscriptions = rows.slice(0, limit);
  return { subscriptions, nextCursor: rows.length > limit ? subscriptions.at(-1)?.id : undefined };
}
