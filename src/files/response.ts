// A file as an HTTP response, for the files route and the console.
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import { OUTPUT } from "./names.js";
import { followFile, readRange, refusePart } from "./read.js";
import type { StoredFile } from "./store.js";

/** Lets a response that follows a file be counted and interrupted, as other streams are. */
export type OpenStream = () => { signal: AbortSignal; close(): void };

// Whatever a handler stored, a browser must not run it as a page of ours or as another site's script.
const INERT = {
  "content-security-policy": "sandbox; default-src 'none'",
  "x-content-type-options": "nosniff",
  "cross-origin-resource-policy": "same-origin",
  "cache-control": "no-store, no-transform",
};

/** With `follow`, the response goes on until the file is whole, and is cut off if it never is. */
export function fileResponse(
  db: Database,
  request: Request,
  file: StoredFile,
  follow?: OpenStream,
): Response {
  refusePart(file, follow !== undefined);
  const { name, size, whole } = file;
  const growing = follow !== undefined && !whole;
  const etag = whole && name !== OUTPUT ? `"${file.contentId}"` : undefined;
  const headers = new Headers({
    ...INERT,
    "content-type": file.mimeType,
    "content-disposition": name === OUTPUT ? "inline" : dispositionOf(name),
    "accept-ranges": "bytes",
    ...(etag && { etag }),
  });

  const ifRange = request.headers.get("if-range");
  const range = !ifRange || ifRange === etag ? rangeOf(request, size) : undefined;
  const { from, end } = range ?? { from: 0, end: Infinity };
  const status = range ? 206 : 200;
  const hasBody = request.method !== "HEAD";

  if (growing && end === Infinity) {
    // RFC 8673: a range whose end is not known yet is given a very large one.
    if (range) headers.set("content-range", `bytes ${from}-${Number.MAX_SAFE_INTEGER}/*`);
    headers.set("x-accel-buffering", "no");
    if (!hasBody) return new Response(null, { status, headers });
    const stream = follow();
    const body = bodyOf(followFile(db, file, from, stream.signal), () => stream.close());
    return new Response(body, { status, headers });
  }

  if (range && from >= size) {
    const unsatisfiable = { ...INERT, "content-range": `bytes */${size}` };
    return new Response(null, { status: 416, headers: unsatisfiable });
  }
  const to = Math.min(end, size);
  if (range) headers.set("content-range", `bytes ${from}-${to - 1}/${whole ? size : "*"}`);
  headers.set("content-length", String(to - from));
  return new Response(hasBody ? bodyOf(readRange(db, file, from, to)) : null, { status, headers });
}

/** `end` is exclusive. A server may ignore a range, as this does a malformed one or several. */
function rangeOf(request: Request, size: number): { from: number; end: number } | undefined {
  const header = request.headers.get("range") ?? "";
  const [, first, last] = /^bytes=(\d{0,15})-(\d*)$/i.exec(header) ?? [];
  if (!first) return last ? { from: Math.max(size - Number(last), 0), end: Infinity } : undefined;
  const end = last ? Number(last) + 1 : Infinity;
  return end > Number(first) ? { from: Number(first), end } : undefined;
}

/** RFC 6266: a plain name for old clients, and the real one percent-encoded. */
function dispositionOf(name: string): string {
  const plain = name.replace(/[^\w.-]/g, "_");
  const escaped = (mark: string): string => `%${mark.charCodeAt(0).toString(16).toUpperCase()}`;
  const encoded = encodeURIComponent(name).replace(/['()*]/g, escaped);
  return `attachment; filename="${plain}"; filename*=UTF-8''${encoded}`;
}

/** An error cuts the connection, which is how a client tells a part from the whole. */
function bodyOf(pieces: AsyncGenerator<Uint8Array>, onEnd?: () => void): ReadableStream {
  let cancelled = false;
  return new ReadableStream<Uint8Array>({
    async pull(controller) {
      const next = await pieces.next().catch((error: unknown) => {
        onEnd?.();
        if (!(error instanceof LedgerError)) throw error;
        // Node's adapter prints what is thrown here, so replace the stack with one line.
        const line = `A download was cut off. ${error.message}`;
        throw Object.assign(new Error(line), { stack: line });
      });
      if (cancelled) return;
      if (!next.done) return controller.enqueue(next.value);
      onEnd?.();
      controller.close();
    },
    async cancel() {
      cancelled = true;
      onEnd?.();
      await pieces.return(undefined);
    },
  });
}
