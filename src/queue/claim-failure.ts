import { hideSecrets, LedgerError, messageWithCauses } from "../errors.js";
import { fitText } from "../text.js";

// Two polls, so that a lock or a dropped connection is not reported.
const LASTING_MS = 1000;
const MAX_LENGTH = 500;

/** Why a worker's claims keep failing. */
interface ClaimFailure {
  /** For anyone, so in our own words: a trigger's message could quote a row. */
  summary: string;
  /** For operators. */
  detail: string;
}

/** Tells claims that keep failing from one that failed once. */
export class ClaimWatch {
  failure: ClaimFailure | undefined;
  #failingSince: number | undefined;

  constructor(private readonly onChange: () => void) {}

  async watch<Value>(claim: Promise<Value>): Promise<Value> {
    try {
      const value = await claim;
      this.#failingSince = undefined;
      this.#report(undefined);
      return value;
    } catch (error) {
      this.#failingSince ??= performance.now();
      if (performance.now() - this.#failingSince >= LASTING_MS) this.#report(describe(error));
      throw error;
    }
  }

  #report(failure: ClaimFailure | undefined): void {
    if (failure?.detail === this.failure?.detail) return;
    this.failure = failure;
    this.onChange();
  }
}

function describe(error: unknown): ClaimFailure {
  const summary =
    error instanceof LedgerError
      ? error.message
      : "The database rejects the statement. The log has its message.";
  return { summary: hideSecrets(summary), detail: fitText(messageWithCauses(error), MAX_LENGTH) };
}
