import { z } from "zod";
import { LONGEST_WAIT_MS } from "../units.js";
import { Interest } from "./call.js";
import type { CallPromise } from "./call-promise.js";
import { decode, type Entry } from "./entry.js";
import type { Run } from "./run.js";
import { AGAIN, waitOn, waitUntilFit } from "./waits.js";

const receiveOptions = z.strictObject({
  timeoutMs: z.number().min(0).max(LONGEST_WAIT_MS).optional(),
});

/**
 * `unheard` are the messages that came to a `receive` after it had lost a `Promise.race`. The next
 * one takes them, before any from the inbox.
 */
export function receive(
  run: Run,
  name: string,
  unheard: Entry[],
  options: unknown = {},
): Promise<unknown> {
  const { timeoutMs: ms } = run.checkOptions(receiveOptions, options, `receive "${name}"`);

  const interest = new Interest();
  interest.bids = [];

  async function read(entry: Entry): Promise<unknown> {
    if (entry.state === "timed_out") return undefined;
    const message = decode(entry);
    const parsed = (await run.tool.messages?.parse(message)) ?? { value: message };
    if (parsed.issues === undefined) {
      if (interest.claim()) return parsed.value;
      unheard.push(entry);
      return AGAIN;
    }
    // SQL checks only part of a schema, so a message sent there may fail here.
    run.warn(
      { step: entry.name, issues: parsed.issues },
      "a message does not fit, and is passed over",
    );
    return AGAIN;
  }

  function once(key: string): CallPromise<unknown> {
    const earlier = unheard.shift();
    if (!earlier) {
      const wait = { kind: "message", name: key, ms, message: "Waiting for a message" } as const;
      return waitOn(run, wait, read, interest);
    }
    const entry: Entry = {
      kind: "message",
      name: key,
      state: "done",
      seq: null,
      value: earlier.value,
    };
    const open = async (): Promise<Entry> => entry;
    const withdrawn = (): void => void unheard.unshift(earlier);
    return run.call({ kind: "message", name: key, open, read, withdrawn }, interest);
  }

  return waitUntilFit(name, once, interest);
}
