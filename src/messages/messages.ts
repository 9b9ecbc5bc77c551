import type { Database } from "../db/database.js";
import { LedgerError, messageOf, parseInput, taskNotFound } from "../errors.js";
import { checkNumbers } from "../exact-numbers.js";
import { enqueueMessage, type Target } from "../task/change.js";
import { encodePayload } from "../task/payload.js";
import type { Caller } from "../task/task.js";
import { identifier } from "../text.js";
import { type AnySchema, type Schema, toSchema } from "../tools/schema/schema.js";
import type { Tools } from "../tools/tool.js";
import { missingScopes } from "../tools/tool.js";
import { type Recipient, readRecipient } from "./store.js";

export interface Taken {
  schema: Schema["json"];
  missingScopes: string[];
}

/**
 * Sends messages to tasks. Each method throws the cause when a message is refused. A repeat of an
 * idempotency `key` sends nothing.
 */
export class Messages {
  /** By tool. Compiling a schema takes milliseconds. */
  readonly #stored = new Map<string, { text: string; schema: Schema }>();

  constructor(
    private readonly db: Database,
    private readonly tools: Tools,
  ) {}

  /** To any owner's task. */
  async send(id: string, value: unknown, actor: string, key?: unknown): Promise<void> {
    const target = { id, actor };
    await this.#enqueue(target, await this.#recipient(target), value, key);
  }

  /** To the caller's own task, if its tool has declared that it takes messages. */
  async sendAsOwner(
    id: string,
    value: unknown,
    { owner, scopes }: Caller,
    key?: string,
  ): Promise<void> {
    const target = { id, owner, actor: owner };
    const recipient = await this.#recipient(target);
    const { tool } = recipient;
    const schema = this.#schemaOf(recipient);
    if (!schema) {
      const why = `${tool} has no messages schema, so its tasks take no messages from their owner.`;
      throw new LedgerError("invalid", why);
    }
    const missing = missingScopes(recipient, { scopes });
    if (missing.length > 0)
      throw new LedgerError("forbidden", `${tool} needs the scopes: ${missing.join(", ")}`);
    await this.#enqueue(target, recipient, await unwrapped(value, schema), key);
  }

  /**
   * The schema and the missing scopes for `sendAsOwner`, or undefined if the tool takes no
   * messages.
   */
  async takenFromOwner(id: string, { owner, scopes }: Caller): Promise<Taken | undefined> {
    const recipient = await this.#recipient({ id, owner, actor: owner });
    const schema = this.#schemaOf(recipient)?.json;
    return schema && { schema, missingScopes: missingScopes(recipient, { scopes }) };
  }

  async #recipient(target: Target): Promise<Recipient> {
    return (await readRecipient(this.db, target)) ?? Promise.reject(taskNotFound());
  }

  /** The tool's own schema where it is loaded, since JSON Schema cannot say all that zod can. */
  #schemaOf({ tool: name, messageSchema }: Recipient): Schema | undefined {
    const tool = this.tools.get(name);
    if (tool?.kind === "queued") return tool.messages;
    if (!messageSchema) return undefined;
    const text = JSON.stringify(messageSchema);
    if (this.#stored.get(name)?.text !== text) {
      const schema = toSchema(messageSchema as AnySchema, `messages of "${name}"`);
      this.#stored.set(name, { text, schema });
    }
    return this.#stored.get(name)?.schema;
  }

  async #enqueue(
    target: Target,
    recipient: Recipient,
    value: unknown,
    given: unknown,
  ): Promise<void> {
    const key = parseInput(identifier.optional(), given, "idempotency key");
    let json: string;
    try {
      json = encodePayload(value, "The message", Infinity) ?? "null";
    } catch (error) {
      throw new LedgerError("invalid", messageOf(error));
    }
    // As the worker will read it: a Date has become a string by then.
    const issues = (await this.#schemaOf(recipient)?.parse(JSON.parse(json)))?.issues;
    if (issues !== undefined)
      throw new LedgerError("invalid", `Invalid message for ${recipient.tool}: ${issues}`);
    await enqueueMessage(this.db, target, json, key);
  }
}

/** Models often send an argument that may have any type as JSON inside a string. */
async function unwrapped(value: unknown, schema: Schema): Promise<unknown> {
  if (typeof value !== "string" || (await schema.parse(value)).issues === undefined) return value;
  let inner: unknown;
  try {
    inner = JSON.parse(value);
  } catch {
    return value;
  }
  checkNumbers(value, "message");
  return inner;
}
