// The cards of a page, with only what its viewer may see.
import { and, eq, or, sql } from "drizzle-orm";
import type { Context } from "hono";
import { z } from "zod";
import type { Visitor } from "../../auth/visitor.js";
import { build, type Database } from "../../db/database.js";
import { taskSteps } from "../../db/schema/index.js";
import { approverOf, inboxOf, obstacleOf } from "../../questions/approvals.js";
import { wordingOf } from "../../questions/asked-again.js";
import {
  type Closed,
  closedApprovals,
  closedOfTask,
  describeClosed,
  MOST_CARDS,
} from "../../questions/closed.js";
import { listQuestions, type OpenQuestion, startedBy } from "../../questions/store.js";
import type { Answer } from "../../task/question.js";
import type { Env } from "../page.js";
import { readSummaries } from "./children.js";

// A question's closing time is its transaction's start, and the commit may come after a refresh.
const COMMIT_MS = 30_000;
const sinceMs = z.coerce.number().int().min(0).max(1e14).optional().catch(undefined);

export interface Card {
  /** Both stay the same when the question is asked again. The form sends `name`. */
  name: string;
  settledId: string;
  /** Both change with the question's text or fields, which makes it another card. */
  wording: string;
  id: string;
  question: OpenQuestion;
  /** Who can answer, if the viewer cannot. */
  whoCan: string | undefined;
  /** The viewer's own answer, which the tool has refused. */
  earlier: Answer["content"];
  /** For an operator, the arguments that tell the child who asks from its siblings. */
  summary: string | undefined;
}

export interface Cards {
  open: Card[];
  more: boolean;
  /** For a refresh, so that the script can close the cards that it has. */
  settled: { id: string; text: string }[];
  isRefresh: boolean;
  /** The task whose page this is. Undefined in the inbox. */
  taskId: string | undefined;
  /** What links to tasks start with, if the viewer may follow them. */
  taskBase: string | undefined;
  /** What links to our own pages start with. They are only for the task's owner. */
  ownerRoot: string | undefined;
}

/** On their own task, an owner has the rights of an operator with no scopes. */
export function viewerOf({ var: { area, visitor, caller } }: Context<Env>): Visitor {
  if (area === "console") return visitor;
  return { owner: caller.owner, actor: caller.owner, scopes: [], role: "operator" };
}

/** The caller has checked that the viewer may see this task. */
export async function readTaskCards(db: Database, c: Context<Env>, id: string): Promise<Cards> {
  const open = await listQuestions(db, id, MOST_CARDS + 1);
  const closed = c.req.header("x-refresh") ? await closedOfTask(db, id) : [];
  const cards = await toCards(db, c, id, open.slice(0, MOST_CARDS), closed);
  return { ...cards, more: open.length > MOST_CARDS };
}

/** The next refresh sends `since` back, and is told of the approvals that have closed after it. */
export async function readInboxCards(
  db: Database,
  c: Context<Env>,
  task: string | undefined,
): Promise<{ cards: Cards; since: number }> {
  const { visitor } = c.var;
  const now = await db.value(sql<Date>`now()`);
  const { approvals, more } = await inboxOf(db, visitor, { task, limit: MOST_CARDS });
  const since = now.getTime() - COMMIT_MS;
  const after = new Date(sinceMs.parse(c.req.query("since")) ?? since);
  const closed = c.req.header("x-refresh")
    ? await closedApprovals(db, approverOf(visitor), after)
    : [];
  return { cards: { ...(await toCards(db, c, undefined, approvals, closed)), more }, since };
}

/** `closed` was read after `questions`, so it is right about a question that is in both. */
async function toCards(
  db: Database,
  c: Context<Env>,
  taskId: string | undefined,
  questions: OpenQuestion[],
  closed: Closed[],
): Promise<Omit<Cards, "more">> {
  const { area, root, base } = c.var;
  const viewer = viewerOf(c);
  const isOwner = area === "tasks";
  const nameOf = (asker: string, name: string) => (asker === taskId ? name : `${asker}/${name}`);
  const idOf = (name: string): string => `question-${encodeURIComponent(name)}`;

  const gone = new Set(closed.map((each) => nameOf(each.taskId, each.name)));
  const asked = questions.filter((each) => !gone.has(nameOf(each.taskId, each.name)));
  const approving = asked.filter((each) => each.approvers).map((each) => each.taskId);
  // A child's arguments come from a handler, so neither its owner nor an approver is shown them.
  const seesArguments = !isOwner && viewer.role !== "approver";
  const children = asked
    .filter((each) => seesArguments && each.parentStep !== null && each.taskId !== taskId)
    .map((each) => each.taskId);
  const [started, summaries, answers] = await Promise.all([
    approving.length > 0 ? startedBy(db, viewer.owner, approving) : ([] as string[]),
    readSummaries(db, children),
    readRefused(db, viewer.owner, asked),
  ]);

  const open = asked.map((question): Card => {
    const name = nameOf(question.taskId, question.refused?.first ?? question.name);
    const hasStarted = started.includes(question.taskId);
    const whose =
      question.owner === viewer.owner ? "This task is your own" : "You started this task";
    const whoCan = hasStarted
      ? `${whose}, so someone else with the scope ${question.approvers} must answer.`
      : `Only someone with the scope ${question.approvers} can answer, and you do not have it.`;
    const wording = wordingOf(question);
    return {
      name,
      settledId: idOf(name),
      wording,
      id: `${idOf(name)}:${wording}`,
      question: isOwner ? { ...question, arguments: undefined } : question,
      whoCan: obstacleOf(viewer, question.approvers, hasStarted) && whoCan,
      earlier: answers.get(`${question.taskId}/${question.refused?.previous}`),
      summary: summaries.get(question.taskId),
    };
  });

  const told = new Set(open.map(({ settledId }) => settledId));
  const settled = closed.flatMap((each) => {
    const id = idOf(nameOf(each.taskId, each.firstName));
    if (told.has(id)) return [];
    told.add(id);
    return [{ id, text: describeClosed(each) }];
  });
  return {
    open,
    settled,
    taskId,
    isRefresh: c.req.header("x-refresh") !== undefined,
    taskBase: isOwner ? root : viewer.role === "approver" ? undefined : base,
    ownerRoot: isOwner ? root : undefined,
  };
}

/** What this person had answered to the questions that are asked again, by "<task id>/<name>". */
async function readRefused(
  db: Database,
  person: string,
  questions: OpenQuestion[],
): Promise<Map<string, Answer["content"]>> {
  const { taskId, kind, name, value, settledBy } = taskSteps;
  const wanted = questions.flatMap((each) =>
    each.refused ? [and(eq(taskId, each.taskId), eq(name, each.refused.previous))] : [],
  );
  if (wanted.length === 0) return new Map();
  const rows = await db.run(
    build
      .select({ taskId, name, value })
      .from(taskSteps)
      .where(and(eq(kind, "question"), eq(settledBy, person), or(...wanted))),
  );
  return new Map(rows.map((row) => [`${row.taskId}/${row.name}`, (row.value as Answer).content]));
}
