import { sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { hooks as hookRows } from "../db/schema/index.js";
import { anyOf, fromNow } from "../db/statement.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { isKnownTool } from "../schedules/declared.js";
import type { Tools } from "../tools/tool.js";
import { formatCursor, parseCursor } from "./cursor.js";
import { checkTool, type Hook, type HookArguments, invalidHook } from "./define-hook.js";
import { dataOf, type LedgerEvent } from "./event.js";
import { FEED_POLL_MS, type Feed } from "./feed.js";
import { followHandlers } from "./running-task.js";

const ONLY_PATHS =
  "a hook's url is only a path. Set TASKLEDGER_PUBLIC_URL, or publicUrl in openLedger.";

type HookRow = typeof hookRows.$inferSelect;

/**
 * Runs the hooks in this process's code. Many processes may run the same hook. All go by its row,
 * so during a deploy the definition from the process that started last applies.
 */
export class Hooks {
  #declared: Hook[] = [];
  #runner: Periodic | undefined;
  #state: "new" | "started" | "stopped" = "new";
  #baseUrl: string | undefined;
  #renewAt = 0;
  #hasWarned = false;

  constructor(
    private readonly db: Database,
    private readonly feed: Feed,
    private readonly aliveMs: number,
    private readonly log: Log,
  ) {}

  /** Checks the hooks that name a tool from elsewhere: another server, or another process. */
  async checkTools(own: Tools & { hooks?: Hook[] }, served: Tools): Promise<void> {
    for (const hook of own.hooks ?? []) {
      if (own.get(hook.tool)) continue;
      const here = served.get(hook.tool);
      if (here) checkTool(hook, here);
      else if (!(await isKnownTool(this.db, hook.tool)))
        throw invalidHook(
          hook,
          `tool: there is no task named "${hook.tool}". If another process serves it, start that one first.`,
        );
    }
  }

  /** A new hook hears of what happens from now on. */
  async replace(hooks: Hook[]): Promise<void> {
    await this.#declare(hooks);
    await this.#runner?.stop();
    this.#runner = undefined;
    const dropped = namesOf(this.#declared).filter((name) => !namesOf(hooks).includes(name));
    this.#declared = hooks;
    this.#run();
    // If another process still declares the hook, its next round revives it at the same cursor.
    if (dropped.length > 0)
      await this.db.run(
        build.update(hookRows).set({ aliveUntil: null }).where(anyOf(hookRows.name, dropped)),
      );
  }

  /** `baseUrl` is where people reach the server, if this process knows. */
  start(baseUrl: string | undefined): void {
    if (this.#state !== "new") return;
    this.#state = "started";
    this.#baseUrl = baseUrl;
    this.#run();
  }

  async stop(): Promise<void> {
    this.#state = "stopped";
    await this.#runner?.stop();
  }

  #run(): void {
    if (this.#state !== "started" || this.#declared.length === 0) return;
    this.#renewAt = 0;
    this.#runner = new Periodic(FEED_POLL_MS, this.log, () => this.#round());
    this.#runner.runSoon();
  }

  async #declare(hooks: Hook[]): Promise<void> {
    if (hooks.length === 0) return;
    followHandlers();
    await this.db.value("taskledger._declare_hooks($1::text::json, $2, $3)::text", [
      JSON.stringify(hooks),
      formatCursor(await this.feed.present()),
      this.aliveMs,
    ]);
  }

  async #round(): Promise<number | undefined> {
    const own = anyOf(hookRows.name, namesOf(this.#declared));
    const rows = await this.db.run(build.select().from(hookRows).where(own));
    await this.#declare(this.#declared.filter(({ name }) => !namesOf(rows).includes(name)));
    if (performance.now() >= this.#renewAt || rows.some(({ aliveUntil }) => !aliveUntil)) {
      const baseUrl = sql`coalesce(${this.#baseUrl ?? null}, ${hookRows.baseUrl})`;
      const inOrder = build.select({ name: hookRows.name }).from(hookRows).where(own);
      await this.db.run(
        build
          .update(hookRows)
          .set({ aliveUntil: fromNow(this.aliveMs), baseUrl })
          .where(sql`${hookRows.name} in ${inOrder.orderBy(hookRows.name).for("no key update")}`),
      );
      this.#renewAt = performance.now() + this.aliveMs / 6;
    }
    let hasMore = false;
    for (const row of rows) hasMore = (await this.#advance(row)) || hasMore;
    return hasMore ? 0 : undefined;
  }

  /** Returns whether more events wait. */
  async #advance(hook: HookRow): Promise<boolean> {
    const page = await this.feed.read(parseCursor(hook.cursor), FEED_POLL_MS / 2);
    const cursor = formatCursor(page.after());
    if (cursor === hook.cursor) return false;
    const base = this.#baseUrl ?? hook.baseUrl ?? "";
    const starts = page.events
      .filter(({ name, owner }) => name === hook.event && owner !== null)
      .map((event) => ({ id: event.id, arguments: JSON.stringify(argumentsFor(event, base)) }));
    const started = await this.db.value<number | null>(
      "taskledger._start_hook_tasks($1, $2, $3, $4, $5::text::json)",
      [hook.name, hook.cursor, cursor, page.truncated, JSON.stringify(starts)],
    );
    if (started === null) return false;
    if (started > 0) this.db.hints.send("queued");
    if (started > 0 && !base && !this.#hasWarned) {
      this.#hasWarned = true;
      this.log.warn({ hook: hook.name }, ONLY_PATHS);
    }
    if (page.truncated)
      this.log.warn({ hook: hook.name }, "history was pruned before a hook had read it");
    return page.hasMore;
  }
}

function argumentsFor(event: LedgerEvent, base: string): HookArguments {
  const path = event.name === "approval.requested" ? "/console?task=" : "/tasks/";
  return { ...dataOf(event), url: `${base}${path}${event.taskId}` };
}

function namesOf(hooks: { name: string }[]): string[] {
  return hooks.map(({ name }) => name);
}
