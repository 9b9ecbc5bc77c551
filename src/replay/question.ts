import { formOf, parseAnswer } from "../questions/form.js";
import { problemsOf } from "../questions/problems.js";
import type { Answer } from "../task/question.js";
import { scope } from "../text.js";
import type { ElicitReply, ElicitRequest } from "../tools/context.js";
import { decode, type Entry } from "./entry.js";
import type { Run } from "./run.js";
import { AGAIN, checkMs, waitOn, waitUntilFit } from "./waits.js";

type Reply = ElicitReply<unknown>;

export function elicit(run: Run, name: string, request: ElicitRequest): Promise<Reply> {
  const ms = request.timeoutMs === undefined ? undefined : checkMs(name, request.timeoutMs);
  const approvers = run.checkOptions(scope.optional(), request.approvers, `approvers of "${name}"`);
  let form = formOf(name, request);

  async function read(entry: Entry): Promise<Reply | typeof AGAIN> {
    if (entry.state === "timed_out") return { action: "timeout" };
    // It was answered before the code asked for these approvers, so it does not count as an
    // approval.
    if (approvers !== undefined && entry.approvers !== approvers) return AGAIN;
    const { action, content } = decode(entry) as Answer;
    const by = entry.by as string;
    if (action !== "accept") return { action, by };
    const parsed = await parseAnswer(request, content);
    if (parsed.issues === undefined) return { action, content: parsed.value, by };
    form = {
      ...form,
      message: `${request.message} (${parsed.issues})`,
      prompt: form.prompt ?? request.message,
      refused: { first: name, previous: entry.name, problems: problemsOf(parsed.each ?? []) },
    };
    return AGAIN;
  }

  // A refinement cannot travel in a form, so an answer may fail only here. The question is then
  // put again, under a new name: MCP forbids reusing one.
  return waitUntilFit<Reply>(name, (key, interest) => {
    const stored = JSON.stringify({ name: key, ...form });
    // A call's arguments would fill the task's status message.
    const message = "arguments" in form ? (form.prompt as string) : form.message;
    return waitOn(
      run,
      { kind: "question", name: key, ms, message, request: stored, approvers },
      read,
      interest,
    );
  });
}
