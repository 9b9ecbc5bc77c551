// What the commands that talk to a running server share.
import { setTimeout as delay } from "node:timers/promises";
import { Command } from "commander";
import { z } from "zod";
import { isOutage, LedgerError, messageOf, parseInput, type RefusalKind } from "../errors.js";
import { parseExact } from "../exact-json.js";
import { checkNumbers } from "../exact-numbers.js";
import type { TaskDetail } from "../operator/overview.js";
import { printJson } from "./print-json.js";
import { oneLine } from "./terminal.js";

export interface RemoteFlags {
  url?: string;
  json?: boolean;
}

/** The type of a value after a JSON round trip. */
export type Sent<Value> = Value extends Date
  ? string
  : Value extends object
    ? { [Key in keyof Value]: Sent<Value[Key]> }
    : Value;

export type RemoteTask = Sent<TaskDetail>;

export const POLL_MS = 250;

const serverUrl = z
  .url({ protocol: /^https?$/, error: "expected one such as http://127.0.0.1:3000" })
  .refine((url) => !/^[^/]*\/\/[^/]*@/.test(url), "put the key in TASKLEDGER_KEY, not in the URL");
const key = z.string().regex(/^[!-~]*$/, "it has characters that no key has");

export function remoteCommand(name: string): Command {
  return new Command(name)
    .option("--url <url>", "the server (default: TASKLEDGER_URL, or http://127.0.0.1:3000)")
    .option("--json", "print JSON");
}

export class Remote {
  readonly base: string;
  readonly #key: string;

  constructor(private readonly flags: RemoteFlags) {
    const { PORT, TASKLEDGER_URL, TASKLEDGER_KEY = "" } = process.env;
    const url = flags.url ?? (TASKLEDGER_URL?.trim() || `http://127.0.0.1:${PORT?.trim() || 3000}`);
    this.base = parseInput(serverUrl, url, "server URL").replace(/(\/mcp)?\/?$/, "");
    this.#key = parseInput(key, TASKLEDGER_KEY.trim(), "TASKLEDGER_KEY");
  }

  /** Sends the API key. Reads the body here, so that a truncated one counts as an outage. */
  async fetch(url: string | URL, init?: RequestInit): Promise<Response> {
    const headers = new Headers(init?.headers);
    if (this.#key) headers.set("authorization", `Bearer ${this.#key}`);
    let response: Response;
    try {
      response = await fetch(url, { ...init, headers });
      await response.clone().arrayBuffer();
    } catch (error) {
      const cause = messageOf((error as Error).cause ?? error);
      throw new LedgerError("unavailable", `Cannot reach ${this.base}: ${cause}`);
    }
    if (response.status !== 401) return response;
    const why = this.#key ? "does not accept TASKLEDGER_KEY" : "needs a key in TASKLEDGER_KEY";
    throw new LedgerError("forbidden", `The server ${why}.`);
  }

  async api<Answer>(path: string, body?: object): Promise<Answer> {
    const url = `${this.base}/api${path}`;
    const response = await this.fetch(url, {
      method: body ? "POST" : "GET",
      body: JSON.stringify(body),
      headers: { "content-type": "application/json" },
    });
    const answer = await response
      .text()
      .then(parseExact)
      .catch(() => {
        throw new LedgerError(
          response.status >= 500 ? "unavailable" : "invalid",
          `${url} answered with HTTP ${response.status} and no JSON.`,
        );
      });
    const { id, error } = answer as { id?: string; error?: { kind: RefusalKind; message: string } };
    // A failed task also has an `error`, so the missing `id` is what marks a refused request.
    if (error && !id) throw new LedgerError(error.kind, error.message);
    return answer as Answer;
  }

  /** Reads a task, or with an action changes it. */
  task(id: string, action?: string, body: object = {}): Promise<RemoteTask> {
    const path = `/tasks/${encodeURIComponent(id)}`;
    return action ? this.api(`${path}/${action}`, body) : this.api(path);
  }

  print(value: unknown, forPeople: string): void {
    if (this.flags.json) printJson(value);
    else console.log(forPeople);
  }
}

/** Tries until the server and its database are back. The task is safe in the meantime. */
export async function outlastOutage<Value>(request: () => Promise<Value>): Promise<Value> {
  for (let first = true; ; first = false) {
    try {
      return await request();
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (first) console.error(`Still trying. ${oneLine(error.message)}`);
      await delay(POLL_MS);
    }
  }
}

export function parseJsonObject(given: string, what: string): object {
  let value: unknown;
  try {
    value = JSON.parse(given.trim());
  } catch (error) {
    throw new LedgerError("invalid", `${what} must be JSON: ${messageOf(error)}`);
  }
  checkNumbers(given);
  if (value instanceof Object && !Array.isArray(value)) return value;
  throw new LedgerError("invalid", `${what} must be a JSON object, such as '{"name": "value"}'`);
}
