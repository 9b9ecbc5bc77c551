import { and, eq, isNotNull, or, sql } from "drizzle-orm";
import { build, type Database } from "../db/database.js";
import { taskSteps } from "../db/schema/index.js";

/** What a task's own agents have used, in the model calls whose provider reported it. */
export interface TokenUsage {
  modelCalls: number;
  inputTokens: number;
  outputTokens: number;
}

const { taskId, inputTokens, outputTokens } = taskSteps;

export async function readUsage(db: Database, id: string): Promise<TokenUsage | null> {
  const [usage] = await db.run(
    build
      .select({
        modelCalls: sql<number>`count(*)::float8`.as("model_calls"),
        inputTokens: sql<number>`coalesce(sum(${inputTokens}), 0)::float8`.as("input_tokens"),
        outputTokens: sql<number>`coalesce(sum(${outputTokens}), 0)::float8`.as("output_tokens"),
      })
      .from(taskSteps)
      .where(and(eq(taskId, id), or(isNotNull(inputTokens), isNotNull(outputTokens)))),
  );
  return usage?.modelCalls ? usage : null;
}

export function describeUsage({ modelCalls, inputTokens, outputTokens }: TokenUsage): string {
  const [input, output] = [inputTokens, outputTokens].map((count) => count.toLocaleString("en"));
  return `${input} in, ${output} out, in ${modelCalls} model call${modelCalls === 1 ? "" : "s"}`;
}
