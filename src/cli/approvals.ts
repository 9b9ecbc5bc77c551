import type { Command } from "commander";
import { describeAnswer } from "../questions/answer-text.js";
import type { GivenAnswer } from "../questions/answers.js";
import type { Approval } from "../questions/store.js";
import type { Form } from "../task/question.js";
import { questionText } from "./question-text.js";
import { Remote, type RemoteFlags, remoteCommand, type Sent } from "./remote.js";
import { oneLine, table } from "./terminal.js";

export interface Inbox {
  approvals: Sent<Approval>[];
  more: boolean;
}

export const approvalsCommand: Command = remoteCommand("approvals")
  .option("--answered", "list your latest answers instead")
  .action((flags: RemoteFlags & { answered?: boolean }) =>
    flags.answered ? listAnswers(new Remote(flags)) : listOpen(new Remote(flags), flags),
  );

async function listOpen(remote: Remote, flags: RemoteFlags): Promise<void> {
  const inbox = await remote.api<Inbox>("/approvals?limit=500");
  const entries = inbox.approvals.map((approval) => {
    const { taskId, tool, owner, approvers, name, parentStep, parentIndex } = approval;
    const asker = parentStep === null ? tool : `${tool}, as ${parentStep}[${parentIndex}]`;
    const origin = oneLine(`${taskId}  ${asker}  asked by ${owner}  for ${approvers}`);
    const text = `${oneLine(name)}: ${questionText(approval as Form, { folded: true })}`;
    // Indented, so that no line of a message can pass for another task's.
    return `${origin}\n${text.replace(/^/gm, "  ")}`;
  });
  remote.print(inbox, entries.join("\n\n") || "Nothing waits for your approval.");
  if (inbox.more) console.error("These are the oldest. More will show as they are answered.");
  if (entries.length > 0 && !flags.json)
    console.error("To read all of one, and answer: taskledger answer TASK");
}

async function listAnswers(remote: Remote): Promise<void> {
  const found = await remote.api<{ answers: Sent<GivenAnswer>[]; more: boolean }>(
    "/answers?limit=100",
  );
  const rows = found.answers.map((answer) => {
    const { asked, about, verb, said } = describeAnswer(answer);
    const [what, how] = [
      [asked, about],
      [verb, said],
    ].map((parts) => parts.filter(Boolean).join("  "));
    return [answer.answeredAt, answer.taskId, answer.tool, how ?? "", what ?? ""];
  });
  remote.print(
    found,
    rows.length === 0
      ? "You have answered no approvals."
      : table([["TIME", "TASK", "TOOL", "ANSWER", "QUESTION"], ...rows]),
  );
  if (found.more) console.error("These are the latest.");
}
