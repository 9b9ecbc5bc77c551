// A server's state and its cause, for the log and for the calls that wait on it.
import { messageWithCauses } from "../errors.js";
import type { Log } from "../log.js";
import { fitText } from "../text.js";
import type { Redact } from "./file/secrets.js";
import { OutputTail } from "./output-tail.js";
import type { ServerState } from "./status.js";
import { statusOf } from "./transports/exchange.js";

export class Health {
  state: ServerState = "starting";
  message: string | null = null;
  since = new Date();
  restarts = 0;
  readonly output: OutputTail;
  /** Each is called when the state or its cause changes. */
  readonly watchers = new Set<() => void>();

  /** Owners' copies come and go, so only their troubles are worth a line at the usual level. */
  constructor(
    private readonly redact: Redact,
    private readonly log: Log,
    private readonly isCopy: boolean,
  ) {
    this.output = new OutputTail(redact, log);
  }

  enter(state: ServerState, cause: string | null, tools: number): void {
    const message = cause && fitText(this.redact(cause), 1000);
    if (state === this.state && message === this.message) return;
    if (state !== this.state) this.since = new Date();
    this.state = state;
    this.message = message;

    const { log } = this;
    const routine = this.isCopy ? "debug" : "info";
    const trouble = { cause: message, stderr: this.output.text };
    if (state === "up") log[routine]({ tools }, "a server is up");
    else if (state === "on demand") log[routine]("a server waits for someone to connect");
    else if (state === "skipped") log.warn({ cause: message }, "a server is skipped");
    else if (state === "down") log.error(trouble, "a server is down; retrying");
    else log.warn(trouble, "a server does not answer");
    for (const watcher of this.watchers) watcher();
  }

  /** Logged only while the server is up. Otherwise its state already reports the failure. */
  listFailed(error: unknown): void {
    if (this.state !== "up") return;
    this.log.warn({ cause: this.redact(describe(error)) }, "a server's tools could not be listed");
  }
}

export function describe(cause: unknown): string {
  const status = statusOf(cause);
  if (status !== 401 && status !== 403)
    return `${status ? `HTTP ${status}: ` : ""}${messageWithCauses(cause)}.`.replace(/\.\.$/, ".");
  return `It answers HTTP ${status}. Give it a valid token in "headers".`;
}
