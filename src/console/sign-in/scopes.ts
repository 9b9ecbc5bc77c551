// Which scopes a sign-in asks the issuer for.
import { and, eq, isNotNull, not, or } from "drizzle-orm";
import { callerScopes } from "../../auth/scopes.js";
import { ADMIN_SCOPE } from "../../auth/visitor.js";
import { build, type Database } from "../../db/database.js";
import { taskSteps } from "../../db/schema/index.js";
import { approvals } from "../../db/schema/views.js";
import { anyOf } from "../../db/statement.js";
import type { Settings } from "../../settings.js";
import { isTaskId } from "../../task/id.js";
import type { Tools } from "../../tools/tool.js";
import type { Area } from "../layout.js";

export interface ScopeParts {
  db: Database;
  tools: Tools;
  settings: Settings;
}

/**
 * `next` is the page that the person wants. `approvers` is set if scopes were taken from the stored
 * approvals.
 */
export async function scopesFor(
  area: Area,
  next: string,
  { db, tools, settings }: ScopeParts,
): Promise<{ scopes: string[]; approvers?: string[] }> {
  const { oauthScopes, oauthConsoleScopes, oauthScopeClaims: claims } = settings;
  // Roles come without being asked for, and an issuer refuses a scope that it does not know.
  const areRoles = claims?.every((claim) => claim !== "scope" && claim !== "scp");
  const own = areRoles ? (oauthScopes ?? []) : callerScopes(tools, settings);
  if (area === "tasks") return { scopes: own };
  if (oauthConsoleScopes || areRoles) return { scopes: [...own, ...(oauthConsoleScopes ?? [])] };
  const task = new URLSearchParams(next.split("?")[1]).get("task") ?? "";
  const approvers = await approverScopes(db, task);
  return { scopes: [...own, ADMIN_SCOPE, ...approvers], approvers };
}

/** Whether an open approval, of this task if one is given, is for none of these scopes. */
export async function waitsForOtherScope(
  db: Database,
  scopes: string[],
  task: string | undefined,
): Promise<boolean> {
  if (task !== undefined && !isTaskId(task)) return false;
  const ofTask = task ? or(eq(approvals.taskId, task), eq(approvals.rootId, task)) : undefined;
  const found = await db.run(
    build
      .select({ approvers: approvals.approvers })
      .from(approvals)
      .where(and(not(anyOf(approvals.approvers, scopes)), ofTask))
      .limit(1),
  );
  return found.length > 0;
}

/**
 * The scopes of open approvals, and of this task's settled ones, since its link may be followed
 * late.
 */
async function approverScopes(db: Database, task: string): Promise<string[]> {
  const open = build.selectDistinct({ approvers: approvals.approvers }).from(approvals);
  const ofTask = build
    .selectDistinct({ approvers: taskSteps.approvers })
    .from(taskSteps)
    .where(and(eq(taskSteps.taskId, task), isNotNull(taskSteps.approvers)));
  const rows = await Promise.all([db.run(open), isTaskId(task) ? db.run(ofTask) : []]);
  return [...new Set(rows.flat().flatMap(({ approvers }) => approvers ?? []))];
}
