// The rules in force. They are in the database, so that every process obeys the same ones.
import { desc, sql } from "drizzle-orm";
import { asActor } from "../../db/actor.js";
import { batched } from "../../db/batch.js";
import { build, type Database } from "../../db/database.js";
import { ruleVersions } from "../../db/schema/index.js";
import type { Log } from "../../log.js";
import {
  afterRename,
  agrees,
  type Reading,
  rulesAfter,
  type ServerRules,
  type Version,
  whyOlder,
} from "./newest.js";
import { type CallRecord, recordReader } from "./record.js";

const NEWEST_FIRST = () => build.select().from(ruleVersions).orderBy(desc(ruleVersions.version));

export class RuleBook {
  /** Reads the version in force. The read begins after this call, so it misses no earlier change. */
  readonly refresh: () => Promise<void>;
  readonly recordOf: (taskId: string) => Promise<CallRecord>;
  #inForce: Version | undefined;
  #previous: Reading | undefined;

  constructor(
    readonly db: Database,
    private readonly actor: string,
    /** No other process can use the database, so this one's file is always the newest. */
    private readonly isSole: boolean,
    private readonly log: Log,
    private readonly changed: () => void,
  ) {
    const refresh = batched(async (callers: undefined[]) => {
      await this.#read();
      return callers;
    });
    this.refresh = () => refresh(undefined);
    this.recordOf = recordReader(db);
  }

  /** As of the last `refresh`. Undefined if the rules in force have no such entry. */
  rulesOf(server: string): ServerRules | undefined {
    return this.#inForce?.servers.find(({ name }) => name === server);
  }

  /** Puts a file's rules in force, unless they are older than those that are. */
  async offer(reading: Reading): Promise<void> {
    for (;;) {
      const versions = (await this.db.run(NEWEST_FIRST())) as Version[];
      const [inForce] = versions;
      const servers = rulesAfter(versions, reading, this.#previous, this.isSole);
      const isKnown = inForce && agrees({ servers }, inForce) && agrees(inForce, { servers });
      const older =
        isKnown || this.isSole ? undefined : whyOlder(reading, this.#previous, servers, versions);
      const added = isKnown || older ? inForce : await this.#add(inForce, { ...reading, servers });
      // Another process has just added a version, so the file is judged again.
      if (!added) continue;
      this.#previous = reading;
      this.#take(added);
      if (!older) return;
      const cause = `Version ${added.version} of the rules, from ${added.file}, stays in force. This file is taken to be older, since ${older}. To put its rules in force, give each entry that goes back a new "taskledger": { "revision": "…" }.`;
      return this.log.warn({ file: reading.file, cause }, "the file's rules are not in force");
    }
  }

  /**
   * Drops the older of two entries with the same tools, which could bypass the newer one's rules.
   */
  async noticeRename(names: [string, string]): Promise<void> {
    for (;;) {
      const versions = (await this.db.run(NEWEST_FIRST())) as Version[];
      const after = afterRename(versions, names);
      const inForce = after ? await this.#add(versions[0], after) : versions[0];
      if (inForce) return this.#take(inForce);
    }
  }

  async #add(
    before: Version | undefined,
    { servers, file, savedAt }: Omit<Version, "version">,
  ): Promise<Version | undefined> {
    const version = (before?.version ?? 0) + 1;
    const added = { version, servers, file, savedAt };
    const rows = await this.db.run(
      build
        .insert(ruleVersions)
        .values({ ...added, version: asActor(this.actor, sql`${version}::integer`) })
        .onConflictDoNothing()
        .returning({ version: ruleVersions.version }),
    );
    if (rows.length === 0) return undefined;
    this.db.hints.send("rules");
    return added;
  }

  async #read(): Promise<void> {
    const version = await this.db.value("(select max(version) from taskledger.rule_versions)");
    if (version === this.#inForce?.version) return;
    const [newest] = await this.db.run(NEWEST_FIRST().limit(1));
    if (newest) this.#take(newest as Version);
  }

  #take(version: Version): void {
    if (version.version <= (this.#inForce?.version ?? 0)) return;
    this.#inForce = version;
    this.log.info({ version: version.version, file: version.file }, "rules are in force");
    this.changed();
  }
}
