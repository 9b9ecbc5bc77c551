// Cuts a program's standard output into the texts that may be messages.

// A line that has stood unfinished for this long may never get its line end.
const QUIET_MS = 300;
const MAX_INDENTED_LINES = 10_000;

export class Lines {
  /** The length of the line that is not yet finished. */
  size = 0;
  #parts: string[] = [];
  /** The lines so far of a pretty-printed JSON message. */
  #indented: string[] | undefined;
  readonly #quiet = setTimeout(() => this.#takeUnfinished(), QUIET_MS).unref();

  constructor(private readonly onLines: (lines: string[]) => void) {}

  write(text: string): void {
    const lines = text.split("\n");
    const rest = lines.pop() as string;
    if (lines.length > 0) {
      lines[0] = this.#parts.splice(0).join("") + lines[0];
      this.size = 0;
      this.onLines(lines.flatMap((line) => this.#joinIndented(line)));
    }
    if (rest) this.#parts.push(rest);
    this.size += rest.length;
    if (this.size > 0 || this.#indented) this.#quiet.refresh();
  }

  end(): void {
    this.write("\n");
    this.onLines(this.#indented ?? []);
    clearTimeout(this.#quiet);
  }

  #joinIndented(line: string): string[] {
    const earlier = this.#indented ?? [];
    if (line.trimEnd() === "{") {
      this.#indented = [line];
      return earlier;
    }
    if (!this.#indented) return [line];
    if (/^\s/.test(line) && earlier.push(line) < MAX_INDENTED_LINES) return [];
    this.#indented = undefined;
    return line.trimEnd() === "}" ? [[...earlier, line].join("\n")] : [...earlier, line];
  }

  /** Flushes a line with no line end, unless it is incomplete JSON: the server may only be slow. */
  #takeUnfinished(): void {
    const line = this.#parts.join("");
    if (line && (!line.includes("{") || isJson(line.slice(line.indexOf("{"))))) this.write("\n");
  }
}

function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}
