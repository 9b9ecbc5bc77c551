import { setTimeout as delay } from "node:timers/promises";
import { type Command, Option } from "commander";
import { LedgerError } from "../errors.js";
import { stringifyExact } from "../exact-json.js";
import { countOf, statusInWords } from "../operator/count.js";
import { ageOf } from "../operator/elapsed.js";
import { describeUsage } from "../operator/usage.js";
import { childrenByOutcome, describeCalls, troubleBelow } from "../operator/wording.js";
import { resultText, type ToolResult } from "../task/result.js";
import { isFinal } from "../task/task.js";
import { fitText } from "../text.js";
import { printJson } from "./print-json.js";
import { outlastOutage, POLL_MS, Remote, type RemoteTask, remoteCommand } from "./remote.js";
import { LINES, type ListFlags, showList } from "./show-list.js";
import { findId } from "./task-id.js";
import { oneLine, printable, table } from "./terminal.js";

const LATEST = "50";
const LONGEST_PAUSE_MS = 5000;
const ARGUMENTS_SHOWN = 2000;

type Flags = ListFlags & { follow?: boolean; all?: boolean };

export const showCommand: Command = remoteCommand("show")
  .argument("<id>", "an id, its start or end, or a task's URL")
  .option("-f, --follow", "go on until the task is final; with --json, print it only then")
  .option("--limit <count>", "how many entries of each list (default: 50, or with --json all)")
  .addOption(new Option("--all", "leave nothing out").conflicts(["limit", "list"]))
  .addOption(
    new Option("--list <name>", "a page of one list, oldest first")
      .choices(Object.keys(LINES))
      .conflicts("follow"),
  )
  .option("--cursor <cursor>", "with --list, where the last page ended")
  .action(async (id: string, flags: Flags) => {
    const remote = new Remote(flags);
    const path = `/tasks/${encodeURIComponent(await findId(remote, id))}`;
    if (flags.list) return showList(remote, path, flags.list, flags);
    if (flags.cursor) throw new LedgerError("invalid", "--cursor needs --list");

    const say = (lines: string[]): void => {
      if (!flags.json) for (const line of lines) console.log(line);
    };
    const read = (limit?: string): Promise<RemoteTask> =>
      remote.api(limit === undefined ? path : `${path}?${new URLSearchParams({ limit })}`);
    const limit = flags.limit ?? (flags.all || flags.json ? undefined : LATEST);
    let task = await read(limit);
    say([summary(task, flags), ...tree(task), "", ...leftOut(task), ...timeline(task)]);

    const followed = flags.follow && !isFinal(task.status);
    let tookMs = 0;
    while (followed && !isFinal(task.status)) {
      // Each read counts the task's whole tree, so a large one is read less often.
      await delay(Math.max(POLL_MS, Math.min(3 * tookMs, LONGEST_PAUSE_MS)));
      const before = task;
      task = await outlastOutage(async () => {
        const began = performance.now();
        const latest = await read(LATEST);
        tookMs = performance.now() - began;
        return flags.json || joinsUp(latest, before) ? latest : read();
      });
      say(timeline(task, before));
      if (task.phase === "running" && task.statusMessage !== before.statusMessage)
        say(task.statusMessage ? [`  ${oneLine(task.statusMessage)}`] : []);
      const known = new Set(before.runningSteps.map(({ name }) => name));
      const entered = task.runningSteps.filter(({ name }) => !known.has(name));
      say(entered.map(({ name }) => oneLine(`  In the step "${name}"`)));
    }

    if (followed) say([...below(task).map((row) => row.join(": ")), ...tree(task)]);
    if (flags.json) printJson(followed ? await outlastOutage(() => read(limit)) : task);
    if (task.result) say(["", printable(resultText(task.result as ToolResult))]);
    if (task.error) say(["", `Error: ${printable(task.error.message)}`]);
  });

/** Whether `task` holds every entry that was added since `before`. */
function joinsUp(task: RemoteTask, before: RemoteTask): boolean {
  return (["history", "logs"] as const).every(
    (list) => task.totals[list] - before.totals[list] <= task[list].length,
  );
}

function leftOut(task: RemoteTask): string[] {
  const lists = { history: "event", logs: "log line", files: "file" } as const;
  return (Object.keys(lists) as (keyof typeof lists)[]).flatMap((list) => {
    const count = task.totals[list] - task[list].length;
    const earlier = countOf(count, `earlier ${lists[list]}`);
    return count > 0 ? `Left out: ${earlier}. See --list ${list}, or --all.` : [];
  });
}

function below({ tree: [top] }: RemoteTask): [string, string][] {
  if (!top) return [];
  const rows = troubleBelow(top).map(({ text, filter }): [string, string] => {
    const flags = `--root ${top.id} --status ${filter.status}${filter.isError ? " --is-error" : ""}`;
    return ["Below it", `${text}. See taskledger ls ${flags}`];
  });
  if (top.below.countedAll || rows.length > 0) return rows;
  return [["Below it", `Too many to count. See taskledger ls --root ${top.id} --status failed`]];
}

function summary(task: RemoteTask, { all }: Flags): string {
  const args = stringifyExact(task.arguments);
  const isCut = !all && args.length > ARGUMENTS_SHOWN;
  const rows: [string, string | null][] = [
    ["Task", task.id],
    ["Tool", task.tool],
    ["Owner", task.owner],
    ["Status", `${statusInWords(task)} (${task.phase})`],
    ...below(task),
    ...task.runningSteps.map(({ name, since }): [string, string] => [
      "In step",
      `${name}, since ${since} (${ageOf(since)})`,
    ]),
    [task.finishedAt ? "Failed in" : "Backing off in", describeCalls(task.failedIn) || null],
    ["Note", task.note],
    ["Message", task.statusMessage],
    ["Worker", task.worker],
    ["Tokens", task.usage && describeUsage(task.usage)],
    ["Wakes", task.wakeAt],
    ["Last error", task.lastError === task.statusMessage ? null : task.lastError],
    ["Parent", task.parentId],
    ["Schedule", task.schedule],
    ["Retry of", task.retryOf],
    ["Undo of", task.undoOf],
    ["Undo", task.undoId && `${task.undoId} (${task.undo})`],
    ...task.retries.map((retry): [string, string] => [
      retry.resumed ? "Resumed as" : "Retried as",
      `${retry.id} (${statusInWords(retry)})`,
    ]),
    ["Arguments", isCut ? `${fitText(args, ARGUMENTS_SHOWN)} (--all shows the rest)` : args],
    ...task.files.map(({ name, size, whole }): [string, string] => [
      "File",
      `${name} (${countOf(size, "byte")}${whole ? "" : " so far"})`,
    ]),
    ...task.awaitedKeys.map(({ name, key }): [string, string] => [
      "Waits for key",
      `${key} (${name})`,
    ]),
    ...task.questions.map(({ name, message, prompt }): [string, string] => [
      "Question",
      `${name}: ${prompt ?? message}`,
    ]),
  ];
  return table(rows.filter((row): row is [string, string] => row[1] !== null));
}

function tree({ tree: nodes }: RemoteTask): string[] {
  if (nodes.length <= 1) return [];
  const rows = nodes.map((node) => {
    const { level, id, tool, step, index, statusMessage } = node;
    const children = childrenByOutcome(node).map(({ text }) => text);
    const trouble = troubleBelow(node)
      .map(({ text }) => `; ${text} below`)
      .join("");
    return [
      "  ".repeat(level) + tool,
      step === null ? "" : `${step}[${index}]`,
      id,
      statusInWords(node),
      children.length > 0 ? `children: ${children.join(", ")}${trouble}` : (statusMessage ?? ""),
    ];
  });
  const all = nodes.flatMap((node) => Object.values(node.counts)).reduce((sum, n) => sum + n);
  const more = all >= nodes.length ? ["Not all are listed. See taskledger ls --parent <id>."] : [];
  return ["", table(rows), ...more];
}

/** The events and then the log lines that `before` did not have. */
function timeline(task: RemoteTask, before?: RemoteTask): string[] {
  const lines = LINES.logs(added(task.logs, before?.logs), task.isError);
  return [
    ...LINES.history(added(task.history, before?.history), task.isError),
    ...(before || lines.length === 0 ? lines : ["", "Log", ...lines]),
  ];
}

/** `earlier` may have been only the end of the list. */
function added<Row extends { id: number }>(rows: Row[], earlier: Row[] = []): Row[] {
  const known = new Set(earlier.map(({ id }) => id));
  return rows.filter(({ id }) => id > (earlier[0]?.id ?? -1) && !known.has(id));
}
