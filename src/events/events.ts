import { configuredBaseUrl } from "../auth/bearer.js";
import { SecretKey } from "../auth/secret-key.js";
import type { Database } from "../db/database.js";
import type { Log } from "../log.js";
import type { Settings } from "../settings.js";
import { Feed } from "./feed.js";
import { Hooks } from "./hooks.js";
import { Subscriptions } from "./subscriptions.js";
import { Webhooks } from "./webhooks.js";

/** The feed, hooks, subscriptions and webhooks of one process. */
export class Events {
  readonly key: SecretKey;
  readonly feed: Feed;
  readonly hooks: Hooks;
  readonly subscriptions: Subscriptions;
  readonly webhooks: Webhooks;

  constructor(db: Database, settings: Settings, log: Log) {
    const { lease, webhookOrigins } = settings;
    this.key = new SecretKey(settings);
    this.feed = new Feed(db);
    this.hooks = new Hooks(db, this.feed, 2 * lease, log);
    this.subscriptions = new Subscriptions(db, this.key);
    this.webhooks = new Webhooks(db, this.feed, this.subscriptions, this.key, webhookOrigins, log);
  }

  /** Separate from the constructor, since a server knows its own address only once it listens. */
  start(settings: Settings): void {
    this.hooks.start(configuredBaseUrl(settings));
    this.webhooks.wake();
  }

  async stop(): Promise<void> {
    await Promise.all([this.hooks.stop(), this.webhooks.stop()]);
  }
}
