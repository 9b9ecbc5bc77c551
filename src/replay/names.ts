import { describeIssues, NonRetryableError } from "../errors.js";
import { identifier } from "../text.js";
import { type Call, isWork } from "./call.js";
import type { EnclosingStep } from "./position.js";

/** A call of `ctx` that cannot be made under that name, or in that place. */
export class MisuseError extends NonRetryableError {}

export class WaitInStepError extends MisuseError {}

export function checkName(name: string): void {
  const checked = identifier.safeParse(name);
  if (checked.success) return;
  throw new MisuseError(`Invalid name for a step or wait: ${describeIssues(checked.error)}`);
}

/** Adds the call's name to those that its run has used, or throws why it cannot be made there. */
export function admitCall(call: Call, used: Set<string>, outer: EnclosingStep | undefined): void {
  const { name } = call;
  checkName(name);
  if (used.has(name) && !outer?.repeats) {
    throw new MisuseError(
      `The name "${name}" is used twice in one run. Give each step and wait its own, such as "${name}-2".`,
    );
  }
  used.add(name);
  if (outer && !outer.nests) {
    throw new MisuseError(
      `"${name}" is called inside the transaction "${outer.name}". A transaction cannot wait or hold steps: call it outside.`,
    );
  }
  if (outer && call.undo) {
    throw new MisuseError(
      `"${name}" has an undo inside the step "${outer.name}", where no replay would find it. Give the undo to the outer one.`,
    );
  }
  if (outer && !isWork(call)) {
    throw new WaitInStepError(
      `"${name}" waits inside the step "${outer.name}". A step cannot be parked: wait outside it.`,
    );
  }
}
