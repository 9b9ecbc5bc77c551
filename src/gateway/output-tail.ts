import { stripVTControlCharacters } from "node:util";
import type { Log } from "../log.js";
import { fitText } from "../text.js";
import type { Redact } from "./file/secrets.js";

const KEPT_CHARS = 2000;
const MAX_LINE_CHARS = 65_536;
// Bounds the work on a flood of output: only the last lines of each write are kept.
const MAX_LINES = 100;

/**
 * The tail of a server's stderr and stray stdout. It redacts whole lines, so a secret split across
 * writes is caught.
 */
export class OutputTail {
  #lines = "";
  #partial = "";
  #hasStrayed = false;

  constructor(
    private readonly redact: Redact,
    private readonly log: Log,
  ) {}

  get text(): string {
    return this.#lines.trimEnd();
  }

  stderr(text: string): void {
    const lines = (this.#partial + text).split(/\r?\n|\r/);
    this.#partial = lines.pop()?.slice(0, MAX_LINE_CHARS) ?? "";
    this.#add(lines, "");
  }

  /** Whole lines on stdout that are not messages. Servers print fatal errors there too. */
  stray(text: string): void {
    const [line] = this.#add(text.split(/\r?\n|\r/), "stdout: ");
    if (line && !this.#hasStrayed)
      this.log.info({ line }, "a server writes text that is no message");
    this.#hasStrayed ||= Boolean(line);
  }

  clear(): void {
    this.#lines = "";
    this.#partial = "";
  }

  /** Adds a final line that has no line break. */
  flush(): void {
    this.stderr("\n");
  }

  #add(lines: string[], label: string): string[] {
    const shown = lines
      .filter((line) => line.trim())
      .slice(-MAX_LINES)
      .map((line) => stripVTControlCharacters(line.slice(0, MAX_LINE_CHARS)))
      .map((line) => fitText(label + this.redact(line), KEPT_CHARS - 1));
    for (const line of shown) this.log.debug({ line }, "a server wrote");
    if (shown.length > 0)
      this.#lines = `${this.#lines}${shown.join("\n")}\n`.slice(-KEPT_CHARS).toWellFormed();
    return shown;
  }
}
