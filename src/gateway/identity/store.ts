// The rows of connections, of the tasks that wait for them, and of the tools that people were shown.
import { createHash, randomUUID } from "node:crypto";
import { and, eq, isNull, lt, or, sql } from "drizzle-orm";
import type { SecretKey } from "../../auth/secret-key.js";
import { build, type Database } from "../../db/database.js";
import { connections, connectionWaits, serverTools } from "../../db/schema/index.js";
import { LedgerError } from "../../errors.js";
import { answerQuestion } from "../../task/change.js";
import type { Entry } from "../file/entry.js";
import type { Challenge, Grant, Handshake } from "./oauth.js";

/** Whose connection to which server. `owner` is null for a shared server. */
export interface Holder {
  id: string;
  server: string;
  owner: string | null;
}

/** What a row keeps encrypted. */
export interface Credentials {
  secrets?: Record<string, string>;
  grant?: Grant;
  /** The issuer has ended the grant. Calls must not then fall back to anonymous access. */
  hasLapsed?: boolean;
  /** What the server asked for when it last refused a call. */
  challenge?: Challenge;
  handshake?: Handshake;
}

export interface Stored extends Credentials {
  version: string | null;
}

export type Summary = Omit<
  typeof connections.$inferSelect,
  "encrypted" | "refreshingUntil" | "tools"
>;

// Longer than a request to an issuer may take.
const REFRESH_LEASE = sql`now() + interval '30 seconds'`;

export function holderOf({ name, personal, rules }: Entry, given: string): Holder {
  const owner = rules.shared ? null : given;
  const hash = createHash("sha256")
    .update(JSON.stringify([personal.key, owner]))
    .digest("hex");
  return { id: `${personal.key}.${hash.slice(0, 32)}`, server: name, owner };
}

interface Wait {
  id: string;
  name: string;
  approvers: string | null;
  owner: string;
  connectionId: string;
  /** Who has connected since the task asked, if anyone has. */
  connectedBy: string | null;
}

export class Store {
  constructor(
    private readonly db: Database,
    private readonly key: SecretKey,
  ) {}

  async read(holder: Holder): Promise<Stored> {
    return (await this.#row(holder)).stored;
  }

  /** Whether credentials have been saved since this version. */
  async hasChanged(id: string, since: string | null): Promise<boolean> {
    const { version } = connections;
    const [row] = await this.db.run(
      build.select({ version }).from(connections).where(eq(connections.id, id)),
    );
    return Boolean(row?.version) && row?.version !== since;
  }

  /** Whether anyone has been asked to connect to this server, in a way that this process can follow. */
  async hasAny(serverKey: string): Promise<boolean> {
    if (!this.key.canEncrypt) return false;
    const any = "select 1 from taskledger.connections where starts_with(id, $1) limit 1";
    return (await this.db.query(any, [serverKey])).length > 0;
  }

  /** Every connection, without what it keeps secret. */
  summaries(): Promise<Summary[]> {
    const { id, server, owner, version, connectedAt, scope } = connections;
    const shown = { id, server, owner, version, connectedAt, scope };
    return this.db.run(build.select(shown).from(connections).orderBy(server, owner));
  }

  /**
   * Merges what `edit` returns into the row, unless that is nothing. `edit` runs again if another
   * process wrote in between. With `renews`, the row gets a new version.
   */
  async change(
    holder: Holder,
    edit: (stored: Stored) => Credentials | undefined,
    { renews = false } = {},
  ): Promise<void> {
    for (;;) {
      const { stored, encrypted } = await this.#row(holder);
      const edited = edit(stored);
      if (!edited) return;
      const { version: _, ...credentials } = { ...stored, ...edited };
      const holdsAny = Boolean(credentials.secrets ?? credentials.grant);
      const values = {
        encrypted: this.key.encrypt(JSON.stringify(credentials), `connection ${holder.id}`),
        scope: credentials.grant?.scope ?? null,
        ...(renews && {
          version: holdsAny ? randomUUID() : null,
          connectedAt: holdsAny ? sql`now()` : null,
        }),
      };
      const write = encrypted
        ? build
            .update(connections)
            .set(values)
            .where(and(eq(connections.id, holder.id), eq(connections.encrypted, encrypted)))
            .returning({ id: connections.id })
        : build
            .insert(connections)
            .values({ ...holder, ...values })
            .onConflictDoNothing()
            .returning({ id: connections.id });
      if ((await this.db.run(write)).length > 0) return;
    }
  }

  async remove(id: string, owner: string | null): Promise<void> {
    const isOwn = owner === null ? isNull(connections.owner) : eq(connections.owner, owner);
    await this.db.run(build.delete(connections).where(and(eq(connections.id, id), isOwn)));
  }

  /** Runs `work` unless another process is refreshing these tokens. Returns whether it ran. */
  async whileRefreshing({ id }: Holder, work: () => Promise<void>): Promise<boolean> {
    const until = connections.refreshingUntil;
    const claimed = await this.db.run(
      build
        .update(connections)
        .set({ refreshingUntil: REFRESH_LEASE })
        .where(and(eq(connections.id, id), or(isNull(until), lt(until, sql`now()`))))
        .returning({ id: connections.id }),
    );
    if (claimed.length === 0) return false;
    const release = build
      .update(connections)
      .set({ refreshingUntil: null })
      .where(eq(connections.id, id));
    await work().finally(() => this.db.run(release));
    return true;
  }

  async addWait(wait: typeof connectionWaits.$inferInsert): Promise<void> {
    await this.db.run(
      build
        .insert(connectionWaits)
        .values(wait)
        .onConflictDoUpdate({ target: connectionWaits.taskId, set: wait }),
    );
  }

  async removeWait(taskId: string): Promise<void> {
    await this.db.run(build.delete(connectionWaits).where(eq(connectionWaits.taskId, taskId)));
  }

  /** Answers the tasks whose person has connected since they asked. */
  async settleWaits(): Promise<void> {
    for (const wait of await this.#waits(true))
      await this.#answer(wait, "accept", wait.connectedBy as string);
  }

  async declineWaits({ id }: Holder, actor: string): Promise<void> {
    for (const wait of await this.#waits(false))
      if (wait.connectionId === id) await this.#answer(wait, "decline", actor);
  }

  /** Wakes the tasks that wait for a connection which is no longer needed. */
  async releaseWaits(isAskedFor: (owner: string, id: string) => boolean): Promise<void> {
    for (const wait of await this.#waits(false))
      if (!isAskedFor(wait.owner, wait.connectionId))
        await this.#answer(wait, "accept", "connection");
  }

  /** People may be shown different tools. One is dropped when nobody who is connected has it. */
  async keepTools(serverKey: string, { id }: Holder, listings: { name: string }[]): Promise<void> {
    await this.db.query(
      `with own as (update taskledger.connections set tools = $3::text[] where id = $2),
       gone as (
         delete from taskledger.server_tools t
         where server_key = $1 and name <> all ($3::text[]) and not exists (
           select from taskledger.connections c
           where starts_with(c.id, $1) and c.id <> $2 and t.name = any (c.tools)))
       insert into taskledger.server_tools as t (server_key, name, position, listing, listed_at)
       select $1, name, position, listing::json, now()
       from unnest($3::text[], $4::text[]) with ordinality as given (name, listing, position)
       order by name
       on conflict (server_key, name) do update
       set position = excluded.position, listing = excluded.listing, listed_at = now()
       where t.listing::text <> excluded.listing::text`,
      [
        serverKey,
        id,
        listings.map(({ name }) => name),
        listings.map((each) => JSON.stringify(each)),
      ],
    );
  }

  /** By a server's key, a text that changes whenever its tools do. */
  async toolStamps(): Promise<Map<string, string>> {
    const rows = await this.db.query<{ key: string; stamp: string }>(
      `select server_key as key, count(*) || ' ' || max(listed_at) as stamp
       from taskledger.server_tools group by 1`,
    );
    return new Map(rows.map(({ key, stamp }) => [key, stamp]));
  }

  async tools(serverKey: string): Promise<unknown[]> {
    const { listing, position, name } = serverTools;
    const rows = await this.db.runLarge(
      build
        .select({ listing })
        .from(serverTools)
        .where(eq(serverTools.serverKey, serverKey))
        .orderBy(position, name),
    );
    return rows.map((row) => row.listing);
  }

  #waits(onlyConnected: boolean): Promise<Wait[]> {
    return this.db.query<Wait>(
      `select s.task_id as id, s.name, s.approvers, t.owner, w.connection_id as "connectionId",
         case when c.id is not null then coalesce(c.owner, 'connection') end as "connectedBy"
       from taskledger.connection_waits w
       left join taskledger.connections c on c.id = w.connection_id
         and c.version is not null and c.version is distinct from w.version
       join taskledger.tasks t on t.id = w.task_id and t.finished_at is null
       join taskledger.task_steps s on s.task_id = w.task_id and s.kind = 'question'
         and s.state = 'waiting' and starts_with(s.name, w.question)
       where c.id is not null or not $1`,
      [onlyConnected],
    );
  }

  async #answer(wait: Wait, action: "accept" | "decline", actor: string): Promise<void> {
    await answerQuestion(
      this.db,
      { id: wait.id, actor },
      { name: wait.name, approvers: wait.approvers ?? undefined },
      action === "accept" ? { action, content: {} } : { action },
    );
  }

  async #row({ id, server }: Holder): Promise<{ stored: Stored; encrypted?: string }> {
    const { version, encrypted } = connections;
    const [row] = await this.db.run(
      build.select({ version, encrypted }).from(connections).where(eq(connections.id, id)),
    );
    if (!row) return { stored: { version: null } };
    const json = this.key.decrypt(row.encrypted, `connection ${id}`);
    if (json) return { ...row, stored: { ...JSON.parse(json), version: row.version } };
    throw new LedgerError(
      "conflict",
      `The connection to "${server}" was encrypted with a key that is not in this process's TASKLEDGER_SECRET_KEY. Add that key, or end the connection on the page Connections and connect again.`,
    );
  }
}
