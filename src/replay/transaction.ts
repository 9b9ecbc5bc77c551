import { DrizzleQueryError } from "drizzle-orm";
import type { DrizzleTransaction } from "../db/driver.js";
import { persist } from "../db/persist.js";
import { isOutage, messageOf } from "../errors.js";
import type { StepContext, StepOptions } from "../tools/context.js";
import type { Finished } from "./call.js";
import type { Run } from "./run.js";
import { Step } from "./step.js";
import { beginStep, commitStep, loadJournal } from "./store.js";

export type TransactionFunction = (tx: DrizzleTransaction, context: StepContext) => unknown;

// A lost connection is not the step's failure, unless the step keeps causing it.
const MAX_RUNS = 10;
// So that those runs outlast a failover of a second or two.
const PAUSE_MS = 200;
const NOT_STORED = Symbol("not stored");

/** A step whose record commits with the author's own writes, or not at all. */
export class Transaction extends Step {
  override readonly nests = false;

  constructor(
    owner: Run,
    name: string,
    private readonly body: TransactionFunction,
    options: StepOptions | undefined,
  ) {
    super(owner, name, body as never, options);
  }

  protected override async perform(context: StepContext): Promise<Finished> {
    const { attempt, host } = this.owner;
    let runs = 0;
    const tryOnce = async (): Promise<Finished | undefined> => {
      let committing = false;
      try {
        return await host.db.reserve(async (tx, query) => {
          if (!(await beginStep({ query }, attempt, this.name))) throw NOT_STORED;
          runs++;
          const entry = this.entryOf(await this.body(tx, context));
          context.signal.throwIfAborted();
          entry.seq = this.inside === undefined ? this.owner.driver.takeSolePlace() : null;
          committing = true;
          if (!(await commitStep({ query }, attempt, entry, host.settings.lease))) throw NOT_STORED;
          return { ...entry, stored: true };
        }, context.signal);
      } catch (error) {
        // A commit whose reply never came may have gone through, now or in an earlier try.
        if (committing) {
          const entries = await attempt.persist(() => loadJournal(host.db, attempt.id));
          const stored = entries.find(({ kind, name }) => kind === "step" && name === this.name);
          if (stored) return { ...stored, stored: true };
        }
        if (error !== NOT_STORED && !isOutage(error)) throw withoutValues(error);
        if (runs === MAX_RUNS) {
          const message = `The transaction "${this.name}" lost its connection ${runs} times`;
          throw new Error(message, { cause: error });
        }
        return undefined;
      }
    };
    const { signal } = context;
    return (
      (await persist(tryOnce, () => !signal.aborted, PAUSE_MS)) ?? Promise.reject(signal.reason)
    );
  }
}

/** Drizzle's error quotes the bound values, and does not say what went wrong. */
function withoutValues(error: unknown): unknown {
  // Recognized by its fields too, since the project may have its own copy of Drizzle.
  const { query, params, cause } = Object(error) as DrizzleQueryError;
  if (!(error instanceof DrizzleQueryError || (query && params && cause))) return error;
  const { code } = Object(cause) as { code?: string };
  return Object.assign(new Error(messageOf(cause), { cause }), { code });
}
