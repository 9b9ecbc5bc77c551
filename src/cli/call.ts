import { setTimeout as delay } from "node:timers/promises";
import { type Command, Option } from "commander";
import { LedgerError } from "../errors.js";
import type { Answer } from "../task/question.js";
import { resultText, type ToolResult } from "../task/result.js";
import { isFinal } from "../task/task.js";
import { OutputPrinter, prepareFolder, saveFiles } from "./files.js";
import type { McpClient, PolledTask } from "./mcp-client.js";
import { Prompt } from "./prompt.js";
import {
  outlastOutage,
  POLL_MS,
  parseJsonObject,
  Remote,
  type RemoteFlags,
  remoteCommand,
} from "./remote.js";
import { oneLine, printable } from "./terminal.js";

interface CallFlags extends RemoteFlags {
  detach?: boolean;
  save?: string;
}

export const callCommand: Command = remoteCommand("call")
  .argument("<tool>")
  .argument("[json]", "the arguments, as a JSON object", "{}")
  .option("--detach", "print the task's id, and do not wait")
  .addOption(new Option("--save <folder>", "save the task's files there").conflicts("detach"))
  .action(async (tool: string, json: string, flags: CallFlags) => {
    const remote = new Remote(flags);
    const prompt = new Prompt();
    const args = parseJsonObject(json, "The arguments");
    if (flags.save !== undefined) await prepareFolder(flags.save);
    const { connect } = await import("./mcp-client.js");
    const client = await connect(remote, prompt);
    const reply = await client.call(tool, args);
    if ("taskId" in reply && flags.detach) {
      remote.print(reply, reply.taskId);
    } else {
      const taskId = "taskId" in reply ? reply.taskId : undefined;
      // With --json, standard output is for the JSON alone.
      const out = flags.json ? process.stderr : process.stdout;
      const result =
        "taskId" in reply
          ? await collect(
              client,
              prompt,
              reply.taskId,
              new OutputPrinter(remote, reply.taskId, out),
            )
          : reply.result;
      remote.print(result, printable(resultText(result)));
      if (flags.save !== undefined) await saveFiles(remote, flags.save, taskId, result);
      if (result.isError) process.exitCode = 1;
    }
    prompt.close();
  });

async function collect(
  client: McpClient,
  prompt: Prompt,
  taskId: string,
  output: OutputPrinter,
): Promise<ToolResult> {
  const poll = (): Promise<PolledTask> => outlastOutage(() => client.get(taskId));
  process.once("SIGINT", () => {
    console.error(`\nThe task goes on. To stop it: taskledger cancel ${taskId}`);
    process.exit(130);
  });
  console.error(`Task ${taskId}`);

  let shown: string | undefined;
  let canAsk = true;
  for (let pauseMs = 20; ; pauseMs = Math.min(pauseMs * 2, POLL_MS)) {
    const task = await poll();
    // After the poll, so that earlier output is printed before the result or a question.
    await output.printNew();
    if (isFinal(task.status)) output.endLine();
    if (task.result) return task.result;
    if (isFinal(task.status)) {
      const why = task.error ? `failed: ${task.error.message}` : "was cancelled.";
      throw new LedgerError("conflict", `The task ${why}`);
    }
    if (canAsk && Object.keys(task.inputRequests ?? {}).length > 0) {
      output.makeRoom();
      const inputResponses = await askAll(prompt, task);
      canAsk = inputResponses !== undefined;
      if (inputResponses) {
        const open = (await poll()).inputRequests ?? {};
        for (const name of Object.keys(inputResponses).filter((each) => !Object.hasOwn(open, each)))
          console.error(`Your answer does not count: "${oneLine(name)}" was settled meanwhile.`);
        await outlastOutage(() => client.answer(taskId, inputResponses));
      } else {
        console.error(`Waiting for an answer from elsewhere: taskledger answer ${taskId}`);
      }
    } else if (task.statusMessage && task.statusMessage !== shown) {
      output.makeRoom();
      console.error(oneLine(task.statusMessage));
    }
    shown = task.statusMessage;
    await delay(pauseMs);
  }
}

async function askAll(
  prompt: Prompt,
  task: PolledTask,
): Promise<Record<string, Answer> | undefined> {
  const answers: [string, Answer][] = [];
  for (const [name, { params }] of Object.entries(task.inputRequests ?? {})) {
    const answer = await prompt.ask({ ...params, name });
    if (!answer) return undefined;
    answers.push([name, answer]);
  }
  return Object.fromEntries(answers);
}
