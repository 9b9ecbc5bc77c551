import type { Command } from "commander";
import { ADMIN_SCOPE } from "../auth/visitor.js";
import { LedgerError } from "../errors.js";
import type { Question } from "../task/question.js";
import type { Inbox } from "./approvals.js";
import { Prompt } from "./prompt.js";
import { parseJsonObject, Remote, type RemoteFlags, remoteCommand } from "./remote.js";
import { wholeId } from "./task-id.js";
import { oneLine } from "./terminal.js";

interface AnswerFlags extends RemoteFlags {
  question?: string;
  decline?: boolean;
}

export const answerCommand: Command = remoteCommand("answer")
  .argument("<id>")
  .argument("[json]", "the answer, as a JSON object; without it, you are asked")
  .option("--question <name>", "which question, when several are open")
  .option("--decline", "decline to answer")
  .action(async (given: string, json: string | undefined, flags: AnswerFlags) => {
    if (flags.decline && json !== undefined)
      throw new LedgerError("invalid", "Give an answer or --decline, not both.");
    const remote = new Remote(flags);
    const id = wholeId(given);
    const question = choose(await openQuestions(remote, id), flags.question);
    if (!flags.decline && json === undefined) await checkApprover(remote, id, question);
    const answer = flags.decline ? { action: "decline" } : await readAnswer(question, json);
    const { name } = question;
    const reply = await remote.task(id, "answer", { name, ...answer });
    const { refused } = reply as { refused?: string };
    if (refused !== undefined) {
      const why = `The tool did not accept the answer, and asks again. ${refused}`;
      throw new LedgerError("invalid", why);
    }
    remote.print(reply, `Your answer to "${oneLine(name)}" is sent.`);
  });

async function openQuestions(remote: Remote, id: string): Promise<Question[]> {
  try {
    return (await remote.task(id)).questions as Question[];
  } catch (error) {
    if (!(error instanceof LedgerError) || error.kind !== "forbidden") throw error;
    // An approver cannot read the task itself, so its questions come from the approvals.
    const { approvals } = await remote.api<Inbox>(`/approvals?task=${encodeURIComponent(id)}`);
    if (approvals.length === 0) {
      throw new LedgerError(
        "forbidden",
        `No question of that task waits for your approval. Someone has already answered it, or it is for another scope, or the task is your own. Other questions need the scope ${ADMIN_SCOPE}.`,
      );
    }
    return approvals.map((each) => ({ ...each, name: nameOn(id, each) })) as Question[];
  }
}

/** An operator can read approvals that are not theirs to give, and is not prompted for those. */
async function checkApprover(remote: Remote, id: string, question: Question): Promise<void> {
  if (question.approvers === undefined) return;
  const query = new URLSearchParams({ task: id, limit: "500" });
  const { approvals, more } = await remote.api<Inbox>(`/approvals?${query}`);
  if (more || approvals.some((each) => nameOn(id, each) === question.name)) return;
  throw new LedgerError(
    "forbidden",
    `Only someone with the scope ${question.approvers}, who did not start the task, can answer.`,
  );
}

/** A child's question has the child's id before its name. */
function nameOn(id: string, { taskId, name }: { taskId: string; name: string }): string {
  return taskId === id ? name : `${taskId}/${name}`;
}

function choose(open: Question[], name: string | undefined): Question {
  const [only, other] = open.filter((question) => name === undefined || question.name === name);
  if (only && !other) return only;
  const names = open.map((question) => question.name).join(", ");
  throw new LedgerError(
    "invalid",
    names ? `Choose an open question with --question: ${names}` : "The task has no open question.",
  );
}

async function readAnswer(question: Question, json: string | undefined): Promise<object> {
  if (json !== undefined) return { content: parseJsonObject(json, "The answer") };
  const prompt = new Prompt();
  const answer = await prompt.ask(question);
  prompt.close();
  if (!answer) throw new LedgerError("invalid", "The input ended before the answer was whole.");
  return answer;
}
