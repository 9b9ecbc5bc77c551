import { stripVTControlCharacters } from "node:util";
import { fitText } from "../text.js";
import type { Redact } from "./file/secrets.js";

const KEPT_CHARS = 2000;
const MAX_LINE_CHARS = 65_536;

/** The end of what a server wrote. Secrets are hidden in whole lines, so that none is cut in two. */
export class StderrTail {
  #lines = "";
  #partial = "";

  constructor(
    private readonly redact: Redact,
    private readonly onLine: (line: string) => void,
  ) {}

  get text(): string {
    return this.#lines.trimEnd();
  }

  write(text: string): void {
    const lines = (this.#partial + text).split(/\r?\n|\r/);
    this.#partial = lines.pop()?.slice(0, MAX_LINE_CHARS) ?? "";
    for (const line of lines.filter(Boolean)) {
      const shown = fitText(this.redact(stripVTControlCharacters(line)), KEPT_CHARS);
      this.#lines = `${this.#lines}${shown}\n`.slice(-KEPT_CHARS).toWellFormed();
      this.onLine(shown);
    }
  }

  /** Takes in a last line that has no end. */
  flush(): void {
    this.write("\n");
  }
}
