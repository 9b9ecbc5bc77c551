import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { byStatus, countOf } from "../operator/count.js";
import { resultText, type ToolResult } from "../task/result.js";
import { isFinal } from "../task/task.js";
import {
  outlastOutage,
  POLL_MS,
  Remote,
  type RemoteFlags,
  type RemoteTask,
  remoteCommand,
} from "./remote.js";
import { oneLine, printable, printJson, table } from "./terminal.js";

export const showCommand: Command = remoteCommand("show")
  .argument("<id>")
  .option("-f, --follow", "go on until the task is final; with --json, print it only then")
  .action(async (id: string, flags: RemoteFlags & { follow?: boolean }) => {
    const remote = new Remote(flags);
    const say = (lines: string[]): void => {
      if (!flags.json) for (const line of lines) console.log(line);
    };
    let task = await remote.task(id);
    say([summary(task), ...tree(task), "", ...timeline(task)]);

    const followed = flags.follow && !isFinal(task.status);
    while (followed && !isFinal(task.status)) {
      await delay(POLL_MS);
      const before = task;
      task = await outlastOutage(() => remote.task(id));
      say(timeline(task, before));
      if (task.phase === "running" && task.statusMessage !== before.statusMessage)
        say(task.statusMessage ? [`  ${oneLine(task.statusMessage)}`] : []);
    }

    if (followed) say(tree(task));
    if (flags.json) printJson(task);
    if (task.result) say(["", printable(resultText(task.result as ToolResult))]);
    if (task.error) say(["", `Error: ${printable(task.error.message)}`]);
  });

function summary(task: RemoteTask): string {
  const rows: [string, string | null][] = [
    ["Task", task.id],
    ["Tool", task.tool],
    ["Owner", task.owner],
    ["Status", `${task.status} (${task.phase})`],
    ["Note", task.note],
    ["Message", task.statusMessage],
    ["Worker", task.worker],
    ["Wakes", task.wakeAt],
    ["Last error", task.lastError === task.statusMessage ? null : task.lastError],
    ["Parent", task.parentId],
    ["Schedule", task.schedule],
    ["Retry of", task.retryOf],
    ["Undo of", task.undoOf],
    ["Undo", task.undoId && `${task.undoId} (${task.undo})`],
    ...task.retries.map(({ id, status, resumed }): [string, string] => [
      resumed ? "Resumed as" : "Retried as",
      `${id} (${status})`,
    ]),
    ["Arguments", JSON.stringify(task.arguments)],
    ...task.files.map(({ name, size, whole }): [string, string] => [
      "File",
      `${name} (${countOf(size, "byte")}${whole ? "" : " so far"})`,
    ]),
    ...task.steps
      .filter(({ key, state }) => key !== null && state === "waiting" && !isFinal(task.status))
      .map(({ name, key }): [string, string] => ["Waits for key", `${key} (${name})`]),
    ...task.questions.map(({ name, message, prompt }): [string, string] => [
      "Question",
      `${name}: ${prompt ?? message}`,
    ]),
  ];
  return table(rows.filter((row): row is [string, string] => row[1] !== null));
}

function tree({ tree: nodes }: RemoteTask): string[] {
  if (nodes.length === 0) return [];
  const rows = nodes.map(({ level, id, tool, step, index, status, statusMessage, counts }) => {
    const children = byStatus(counts).map(([, text]) => text);
    return [
      "  ".repeat(level) + tool,
      step === null ? "" : `${step}[${index}]`,
      id,
      status,
      children.length > 0 ? `children: ${children.join(", ")}` : (statusMessage ?? ""),
    ];
  });
  const all = nodes.flatMap((node) => Object.values(node.counts)).reduce((sum, n) => sum + n);
  const more = all >= nodes.length ? ["Not all are listed. See taskledger ls --parent <id>."] : [];
  return ["", table(rows), ...more];
}

/** The events and then the log lines that `before` did not have. */
function timeline(task: RemoteTask, before?: RemoteTask): string[] {
  const events = new Set(before?.history.map(({ id }) => id));
  const logs = new Set(before?.logs.map(({ id }) => id));
  const lines = task.logs.filter(({ id }) => !logs.has(id)).flatMap(logLines);
  return [
    ...task.history.filter(({ id }) => !events.has(id)).map(eventLine),
    ...(before || lines.length === 0 ? lines : ["", "Log", ...lines]),
  ];
}

function logLines(line: RemoteTask["logs"][number]): string[] {
  const { at, level, message, fields, attempt, step, stack } = line;
  const said = fields ? `${message} ${JSON.stringify(fields)}` : message;
  const where = step === null ? `attempt ${attempt}` : `attempt ${attempt}, step ${step}`;
  const frames = stack ? printable(stack).split("\n") : [];
  return [
    oneLine(`${at}  ${level.padEnd(14)}  ${said}  (${where})`),
    ...frames.map((frame) => `    ${frame}`),
  ];
}

function eventLine({ at, event, attempt, actor, message }: RemoteTask["history"][number]): string {
  const who = attempt ? `attempt ${attempt}, ${actor}` : actor;
  return oneLine(`${at}  ${event.padEnd(14)}  ${message ? `${message}  ` : ""}(${who})`);
}
