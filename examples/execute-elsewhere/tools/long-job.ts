import { type InferSchema, type ToolExtraArguments, type ToolMetadata, z } from "taskledger";
import { sql } from "../jobs.js";

export const schema = { upTo: z.number().int().min(2).max(100_000_000) };

export const metadata: ToolMetadata = {
  name: "long_job",
  description: "Counts the primes up to a number, on another machine",
  taskSupport: "required",
};

/** Returns nothing, so the task stays `working` until the worker finishes it. */
export default async function longJob(
  { upTo }: InferSchema<typeof schema>,
  { task }: ToolExtraArguments,
): Promise<void> {
  // After a crash the hand-off may run again.
  await sql`insert into example_jobs values (${task?.taskId ?? null}, ${upTo}) on conflict do nothing`;
}
