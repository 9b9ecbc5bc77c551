import { mkdir, statfs, writeFile } from "node:fs/promises";
import { freemem, loadavg, totalmem } from "node:os";
import { join } from "node:path";
import { defineTask, text, z } from "taskledger";

const gibibytes = (bytes: number): string => `${(bytes / 2 ** 30).toFixed(1)} GiB`;

export default defineTask({
  name: "publish_report",
  description: "Measures this machine, and publishes a report once a person approves",
  input: z.object({ title: z.string().max(200).default("Machine report") }),
  taskSupport: "optional",
  async handler({ title }, ctx) {
    // What is published is what was approved: a replay gets these stored values back.
    const lines = await Promise.all([
      ctx.step("disk", async () => {
        const { bavail, bsize } = await statfs(".");
        return `${gibibytes(bavail * bsize)} of disk free`;
      }),
      ctx.step(
        "memory",
        () => `${gibibytes(freemem())} of ${gibibytes(totalmem())} of memory free`,
      ),
      ctx.step("load", () => `load ${loadavg()[0]?.toFixed(2)}`),
    ]);

    const reply = await ctx.elicit("approve", {
      message: `Publish "${title}" (${lines.join(", ")})?`,
      schema: z.object({ confirm: z.boolean() }),
      timeoutMs: 3 * 86_400_000,
    });
    if (reply.action !== "accept" || !reply.content.confirm) return text("Not published");

    const file = await ctx.step("publish", async () => {
      const folder = process.env.REPORTS_DIR ?? "reports";
      // Named after the task, so that running this step again would change nothing.
      const path = join(folder, `${ctx.taskId}.txt`);
      await mkdir(folder, { recursive: true });
      await writeFile(path, [title, ...lines, ""].join("\n"));
      return path;
    });
    return text(`Published ${file}`);
  },
});
