import { defineHook, defineSchedule, defineTask, json, z } from "taskledger";
import { SCRIPTS } from "./_scripts.js";
import { PER_CUSTOMER, STARTS_PER_SECOND } from "./_sizes.js";
import { witness } from "./released/_witness.js";

// Leases lapse often here, and that must not be what fails a task.
const retry = { maxAttempts: 100, backoffMs: 5 };

export const alert = defineTask({
  name: "alert",
  input: { taskId: z.string() },
  retry,
  handler: (_, ctx) => json(witness(ctx).run),
});

/** It asks for an approval itself, of which its hook must not hear. */
export const announce = defineTask({
  name: "announce",
  input: { taskId: z.string() },
  retry,
  async handler(_, ctx) {
    const approval = { message: "Seen?", schema: z.object({}), approvers: "finance" };
    await ctx.elicit("seen", { ...approval, timeoutMs: 10 });
    return json(witness(ctx).run);
  },
});

export const hook = defineHook({ name: "announce", on: "approval.requested", tool: announce });

/** These tools differ only in their policy. The argument `kind` names the script to run. */
function scripted(name, policy) {
  return defineTask({
    name,
    input: {
      kind: z.string(),
      n: z.number(),
      label: z.string().optional(),
      customer: z.number().optional(),
      order: z.string().optional(),
    },
    retry,
    ...policy,
    async handler({ kind, n, label, order }, ctx) {
      const seen = witness(ctx);
      const got = await SCRIPTS[kind]({ ...seen, ctx, n, order });
      return { ...json({ ...seen.run, n, label, got }), isError: got?.isError };
    },
  });
}

export const flow = scripted("flow", { onFailure: alert });
export const hurried = scripted("hurried", { onFailure: alert, deadlineMs: 1000 });
export const metered = scripted("metered", { limits: [{ rate: STARTS_PER_SECOND }] });
export const capped = scripted("capped", {
  limits: [{ concurrency: PER_CUSTOMER, by: "arguments.customer" }],
});

export const schedules = ["allow", "skip"].map((overlap) =>
  defineSchedule({
    name: overlap,
    cron: "* * * * * *",
    overlap,
    tool: flow,
    arguments: { kind: "tick", n: 0 },
  }),
);
