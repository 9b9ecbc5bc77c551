// Which tasks an agent's `ledgerTools` stand for. They are read from the database, since other
// workers may serve them.
import { eq, sql } from "drizzle-orm";
import { build } from "../db/database.js";
import { tools } from "../db/schema/index.js";
import { RetryAfterError } from "../errors.js";
import type { Run } from "../replay/run.js";
import { matches } from "../text.js";
import { missingScopes } from "../tools/tool.js";

const SERVER_WAIT_MS = 1000;

export interface Offered {
  name: string;
  description: string | null;
  inputSchema: object;
}

const { name, description, inputSchema, requiredScopes, unlisted, server } = tools;
const TASKS = build
  .select({
    ...{ name, description, inputSchema, requiredScopes, unlisted, server },
    // The table also keeps the tools that a deploy has removed.
    isServed: sql<boolean>`${name} in (
      select unnest(w.tools) from taskledger.workers w where w.alive_until > now())
      or ${server} in (select r.server from taskledger._server_rules r)`.as("is_served"),
  })
  .from(tools)
  .where(eq(tools.runsOnWorker, true))
  .orderBy(name);

export async function listOffered(run: Run, patterns: string[]): Promise<Offered[]> {
  const { attempt, host } = run;
  // Read first, so that a server which lists its tools in between shows up in one of the two reads.
  const awaited = await attempt.persist(() =>
    host.db.query<{ server: string; prefix: string }>("select * from taskledger._awaited_servers"),
  );
  const all = await attempt.persist(() => host.db.runLarge(TASKS));
  const chosen = new Set<(typeof all)[number]>();
  for (const pattern of patterns) {
    const isWild = pattern.includes("*");
    const found = all.filter(
      (tool) =>
        tool.inputSchema !== null &&
        matches(pattern, tool.name) &&
        // `*` matches neither unlisted tools nor the agent's own.
        (!isWild ||
          (!tool.unlisted &&
            tool.name !== run.tool.name &&
            (tool.isServed || host.tools.get(tool.name)))),
    );
    const [head = ""] = pattern.split("*");
    const late = awaited.find(
      ({ server, prefix }) =>
        (head.startsWith(prefix) || (isWild && prefix.startsWith(head))) &&
        (found.length === 0 || (isWild && !all.some((tool) => tool.server === server))),
    );
    if (late)
      throw new RetryAfterError(
        SERVER_WAIT_MS,
        `The server "${late.server}" has not listed its tools`,
      );
    if (found.length === 0) {
      run.refuse(
        `"${pattern}" in ledgerTools matches no task that a worker runs. A tool of defineTool, or an inline tool of another server, cannot be a child task.`,
      );
    }
    for (const tool of found) chosen.add(tool);
  }
  return [...chosen]
    .filter((tool) => missingScopes(tool, attempt.task).length === 0)
    .map(({ name, description, inputSchema }) => ({
      name,
      description,
      inputSchema: inputSchema as object,
    }));
}
