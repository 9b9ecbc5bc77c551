import { Command } from "commander";
import pLimit from "p-limit";
import { loadTools } from "../loader/load.js";
import { createLog } from "../log.js";
import { countOf } from "../operator/count.js";
import { type Replayable, tasksUnderWay } from "../replay/diverged.js";
import { misfitOf, missingUndoOf } from "../replay/misfit.js";
import { readSettings, withDatabase } from "./environment.js";
import { oneLine } from "./terminal.js";

// Most of a dry run that finds a change is spent waiting for a call that never comes.
const AT_ONCE = 100;

export const checkCommand: Command = new Command("check")
  .argument("[tools]", "the folder of tool modules", "tools")
  .action(async (folder: string) => {
    const log = createLog("error");
    const tools = await loadTools(folder, log);
    // Ignore failures of promises that a handler starts outside its steps.
    process.on("unhandledRejection", () => {});
    const counts = { checked: 0, diverging: 0 };
    const unknown = new Map<string, number>();

    await withDatabase(
      async (db) => {
        const host = { db, settings: readSettings(), tools, log };
        async function check(task: Replayable): Promise<void> {
          const tool = tools.get(task.tool);
          if (tool?.kind !== "queued")
            return void unknown.set(task.tool, (unknown.get(task.tool) ?? 0) + 1);
          const cause =
            (await misfitOf(host, tool, task)) ??
            (task.hasUndo ? await missingUndoOf(host, tool, task.id) : undefined);
          counts.checked++;
          if (cause === undefined) return;
          counts.diverging++;
          console.log(`${task.id}  ${oneLine(cause)}`);
        }
        for await (const page of tasksUnderWay(db)) await pLimit(AT_ONCE).map(page, check);
      },
      { migrate: false },
    );

    for (const [name, count] of unknown)
      console.error(
        `Not checked: ${countOf(count, "task")} of ${oneLine(name)}, which the folder lacks.`,
      );
    const outcome = counts.diverging === 0 ? "None" : counts.diverging.toLocaleString("en");
    console.error(`Replayed ${countOf(counts.checked, "task")}. ${outcome} would diverge.`);
    // The tools may have left timers or connections open.
    process.stdout.write("", () => process.exit(counts.diverging === 0 ? 0 : 1));
  });
