import { z } from "zod";
import { LONGEST_WAIT_MS } from "../units.js";
import { decode, type Entry } from "./entry.js";
import type { Run } from "./run.js";
import { AGAIN, waitOn, waitUntilFit } from "./waits.js";

const receiveOptions = z.strictObject({
  timeoutMs: z.number().min(0).max(LONGEST_WAIT_MS).optional(),
});

export function receive(run: Run, name: string, options: unknown = {}): Promise<unknown> {
  const { timeoutMs: ms } = run.checkOptions(receiveOptions, options, `receive "${name}"`);

  async function read(entry: Entry): Promise<unknown> {
    const message = decode(entry);
    if (entry.state === "timed_out" || !run.tool.messages) return message;
    const parsed = await run.tool.messages.parse(message);
    if (parsed.issues === undefined) return parsed.value;
    // SQL checks only part of a schema, so a message sent there may fail here.
    run.warn(
      { step: entry.name, issues: parsed.issues },
      "a message does not fit, and is passed over",
    );
    return AGAIN;
  }

  return waitUntilFit(name, (key, interest) =>
    waitOn(
      run,
      { kind: "message", name: key, ms, message: "Waiting for a message" },
      read,
      interest,
    ),
  );
}
