// A task's output and files, for `taskledger call`.
import { createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { LedgerError, messageOf } from "../errors.js";
import { type FileKey, filePath, OUTPUT, parseFileUri } from "../files/names.js";
import type { FileSummary } from "../files/store.js";
import type { ToolResult } from "../task/result.js";
import { outlastOutage, type Remote } from "./remote.js";
import { oneLine, printable } from "./terminal.js";

// Each range is buffered in memory. After an outage, only the current range is fetched again.
const RANGE_BYTES = 4 * 2 ** 20;

async function request(remote: Remote, path: string, range?: string): Promise<Response> {
  return outlastOutage(async () => {
    const url = `${remote.base}/files/${path}`;
    const response = await remote.fetch(url, { headers: range ? { range } : {} });
    if (response.ok || response.status === 416) return response;
    const body = (await response.json().catch(() => null)) as { error?: Error } | null;
    throw new LedgerError(
      response.status >= 500 ? "unavailable" : response.status === 404 ? "not_found" : "invalid",
      body?.error?.message ?? `${url} answered with HTTP ${response.status}.`,
    );
  });
}

/** What the file holds from `at` on. */
async function* download(remote: Remote, file: FileKey, at = 0): AsyncGenerator<Uint8Array> {
  for (; ; at += RANGE_BYTES) {
    const response = await request(remote, filePath(file), `bytes=${at}-${at + RANGE_BYTES - 1}`);
    if (response.status === 416) return;
    const bytes = new Uint8Array(await response.arrayBuffer());
    // A proxy may have dropped the Range header.
    const ranged = response.status === 206;
    yield ranged ? bytes : bytes.subarray(at);
    if (!ranged || bytes.length < RANGE_BYTES) return;
  }
}

/** Prints a task's output as it grows. */
export class OutputPrinter {
  readonly #decoder = new TextDecoder();
  #at = 0;
  #unprinted = "";
  #inLine = false;
  #absent = false;

  constructor(
    private readonly remote: Remote,
    private readonly taskId: string,
    private readonly out: NodeJS.WriteStream,
  ) {}

  async printNew(): Promise<void> {
    if (this.#absent) return;
    try {
      for await (const bytes of download(
        this.remote,
        { taskId: this.taskId, name: OUTPUT },
        this.#at,
      )) {
        this.#at += bytes.length;
        const text = this.#unprinted + this.#decoder.decode(bytes, { stream: true });
        // It may be the first half of a CRLF.
        this.#unprinted = text.endsWith("\r") ? "\r" : "";
        const shown = printable(text.slice(0, text.length - this.#unprinted.length));
        if (shown) this.#inLine = !shown.endsWith("\n");
        await new Promise((written) => this.out.write(shown, written));
      }
    } catch (error) {
      // A server with a custom task store has no such route, and a proxy may pass on only /mcp.
      if (!(error instanceof LedgerError) || this.#at > 0) throw error;
      this.#absent = true;
    }
  }

  /**
   * Ends the current line before a message on stderr. Output to a pipe or a file is left unchanged.
   */
  makeRoom(): void {
    if (this.out.isTTY || this.out === process.stderr) this.endLine();
  }

  endLine(): void {
    if (this.#inLine) this.out.write("\n");
    this.#inLine = false;
  }
}

export async function prepareFolder(folder: string): Promise<void> {
  await mkdir(folder, { recursive: true }).catch((error) => {
    throw new LedgerError("invalid", `Cannot save files in ${folder}: ${messageOf(error)}`);
  });
}

/** Saves the task's finished files, and those of other tasks that its result links to. */
export async function saveFiles(
  remote: Remote,
  folder: string,
  taskId: string | undefined,
  result: ToolResult | undefined,
): Promise<void> {
  const listing = taskId && (await (await request(remote, `${taskId}/`)).json());
  const own = ((listing as { files?: FileSummary[] } | undefined)?.files ?? [])
    .filter(({ whole }) => whole)
    .map(({ name }) => ({ taskId: taskId as string, name }));
  const linked = (result?.content ?? []).flatMap(
    (block) => (block.type === "resource_link" && parseFileUri(block.uri)) || [],
  );

  const taken = new Set<string>();
  for (const file of new Map([...own, ...linked].map((key) => [filePath(key), key])).values()) {
    const path = join(folder, localName(file.name, taken));
    const part = `${path}.${process.pid}.part`;
    try {
      await pipeline(download(remote, file), createWriteStream(part));
      await rename(part, path);
    } catch (error) {
      await rm(part, { force: true });
      throw new LedgerError("invalid", `Cannot save ${oneLine(path)}: ${messageOf(error)}`);
    }
    console.error(`Saved ${oneLine(path)}`);
  }
}

/** The tool chose the name, so make sure that it stays in the folder and is not a dotfile. */
function localName(name: string, taken: Set<string>): string {
  const safe = [...name.replace(/^\.|[\p{Cc}/\\:*?"<>|]/gu, "_")];
  // File systems limit a name's bytes. Trim near the start, to keep the extension.
  while (Buffer.byteLength(safe.join("")) > 200) safe.splice(1, 1);
  let free = safe.join("");
  for (let n = 2; taken.has(free.toLowerCase()); n++) free = `${n}-${safe.join("")}`;
  taken.add(free.toLowerCase());
  return free;
}
