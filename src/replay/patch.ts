import { setImmediate as nextTurn } from "node:timers/promises";
import { checkName, MisuseError } from "./names.js";
import { enclosingStep } from "./position.js";
import type { Run } from "./run.js";

/** Whether the task takes the changed code. A run's first answer for a name is its only one. */
export function patched(
  run: Run,
  name: string,
  answers: Map<string, Promise<boolean>>,
): Promise<boolean> {
  checkName(name);
  const outer = enclosingStep(run);
  if (outer) {
    throw new MisuseError(
      `ctx.patched("${name}") is called inside the step "${outer.name}", which is never replayed. Call it outside.`,
    );
  }
  const answer = answers.get(name) ?? decide(run, name);
  answers.set(name, answer);
  return run.hold(answer);
}

async function decide(run: Run, name: string): Promise<boolean> {
  run.goesOn(`called ctx.patched("${name}")`);
  const journal = await run.driver.load();
  // The handler's other branches first make the calls that they make at this point.
  await nextTurn();
  const [isOn, writes] = journal.patched(name);
  if (writes.length > 0) await run.write(writes);
  return isOn;
}
