// The tools that the card calls. They are not in the catalog, so only hosts with Apps have them.
import type { Tool as Listing } from "@modelcontextprotocol/sdk/types.js";
import { z } from "zod";
import { baseUrl } from "../../auth/bearer.js";
import type { Database } from "../../db/database.js";
import { LedgerError, parseInput } from "../../errors.js";
import { readOutputTail } from "../../files/read.js";
import { answerQuestion } from "../../task/change.js";
import { errorResult, json, type ToolResult, text } from "../../task/result.js";
import { isFinal, type Task } from "../../task/task.js";
import type { McpRequest, Service } from "../request.js";
import { readForm, toCardQuestion } from "./question.js";
import { resultHtml } from "./result.js";
import { isSecretOf, secretOf } from "./secret.js";
import { markReported, showIn, shownIn } from "./store.js";
import {
  ANSWER_TOOL,
  type AnswerReply,
  type CardState,
  READ_TOOL,
  REPORT_TOOL,
  type ReadReply,
  type ReportReply,
  SECRET_META,
} from "./view/contract.js";

const OUTPUT_BYTES = 8 * 2 ** 10;
/** The next ones appear as these are answered. */
const MOST_QUESTIONS = 10;

export type CardService = Service & { db: Database };

interface CardTool {
  listing: Listing;
  call(service: CardService, args: unknown, incoming: McpRequest): Promise<ToolResult>;
}

function cardTool<Args>(
  described: Pick<Listing, "name" | "description" | "annotations">,
  input: z.ZodType<Args>,
  handler: (service: CardService, args: Args, incoming: McpRequest) => Promise<ToolResult>,
): [string, CardTool] {
  const inputSchema = z.toJSONSchema(input) as Listing["inputSchema"];
  const call: CardTool["call"] = async (service, args, incoming) => {
    try {
      return await handler(service, parseInput(input, args, "arguments"), incoming);
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      return errorResult(error.message);
    }
  };
  const listing = { ...described, inputSchema, _meta: { ui: { visibility: ["app"] } } };
  return [described.name, { listing, call }];
}

const ofTask = z.object({ taskId: z.string() });

const read = cardTool(
  {
    name: READ_TOOL,
    description: "For the task's card only. A model calls task_wait.",
    annotations: { readOnlyHint: true },
  },
  ofTask.extend({
    showIn: z
      .string()
      .regex(/^\w{1,64}$/)
      .optional(),
  }),
  async (service, args, { caller, request }) => {
    const { db, tasks, settings } = service;
    const task = await tasks.find(args.taskId, caller, true);
    if (!task) return json({ task: null } satisfies ReadReply);
    if (args.showIn && !isFinal(task.status)) await showIn(db, task.id, args.showIn);
    const state = await stateOf(db, task, `${baseUrl(request, settings)}/tasks/${task.id}`);
    return {
      ...text(`The task is ${task.status}.`),
      structuredContent: { task: state } satisfies ReadReply,
      ...(task.questions.length > 0 && { _meta: { [SECRET_META]: await secretOf(db, task) } }),
    };
  },
);

async function stateOf(db: Database, task: Task, pageUrl: string): Promise<CardState> {
  const [output, card] = await Promise.all([
    readOutputTail(db, task.id, OUTPUT_BYTES),
    shownIn(db, task.id),
  ]);
  return {
    tool: task.tool,
    status: statusOf(task),
    finished: isFinal(task.status),
    // The status message would only repeat an open question or an error result.
    message: task.questions.length > 0 || (task.result && !task.undo) ? null : task.statusMessage,
    progress: task.progress,
    total: task.total,
    output: (output.skipped > 0 ? "…" : "") + output.text,
    questions: task.questions.slice(0, MOST_QUESTIONS).map((each) => toCardQuestion(each, pageUrl)),
    resultHtml: task.result ? resultHtml(task.result, pageUrl) : "",
    pageUrl,
    shownIn: card,
  };
}

function statusOf({ status, isError }: Task): CardState["status"] {
  return status === "completed" && isError ? "failed" : status;
}

const answer = cardTool(
  {
    name: ANSWER_TOOL,
    description: "For the task's card only. A person answers there, and a model cannot.",
    annotations: { destructiveHint: false, idempotentHint: true },
  },
  ofTask.extend({
    secret: z.string(),
    question: z.string(),
    action: z.enum(["accept", "decline"]),
    fields: z.record(z.string(), z.array(z.string())),
  }),
  async ({ db, tasks }, { taskId, secret, question: name, action, fields }, { caller }) => {
    const task = await tasks.get(taskId, caller, false);
    if (!(await isSecretOf(db, task, secret))) {
      throw new LedgerError(
        "forbidden",
        "The answer lacks the card's secret, so it does not count. A person can answer on the task's page.",
      );
    }
    const closed = new LedgerError("conflict", "The question is no longer open.");
    // Approvals are not among these, and the database refuses one that is answered as the owner.
    const question = task.questions.find((each) => each.name === name);
    if (!question) throw closed;

    const form = action === "accept" ? readForm(question, fields) : undefined;
    const problems = form?.problems ?? {};
    if (Object.keys(problems).length === 0) {
      const target = { id: task.id, owner: task.owner, actor: task.owner };
      if (!(await answerQuestion(db, target, { name }, { action, content: form?.content })))
        throw closed;
    }
    return json({ problems } satisfies AnswerReply);
  },
);

const report = cardTool(
  {
    name: REPORT_TOOL,
    description: "For the task's card only. A model calls task_wait.",
    // It changes no task, so a host should not ask the user for permission.
    annotations: { readOnlyHint: true },
  },
  ofTask,
  async ({ db, tasks }, { taskId }, { caller }) => {
    const task = await tasks.get(taskId, caller, false);
    const isNews = isFinal(task.status) && (await markReported(db, task.id));
    // The model takes this for the user's words, so it has nothing that the task wrote.
    const news = `Task ${task.id} has ended: ${statusOf(task)}. task_wait gives its outcome.`;
    return json({ text: isNews ? news : null } satisfies ReportReply);
  },
);

export const CARD_TOOLS = new Map([read, answer, report]);
