const CHUNK_BYTES = 2 ** 20;

/** Splits items into chunks of about a megabyte, to keep each statement small. */
export function* inChunks<Item>(
  items: Iterable<Item>,
  bytesOf: (item: Item) => number,
): Generator<{ items: Item[]; bytes: number }> {
  let chunk = { items: [] as Item[], bytes: 0 };
  for (const item of items) {
    const bytes = bytesOf(item);
    if (chunk.items.length > 0 && chunk.bytes + bytes > CHUNK_BYTES) {
      yield chunk;
      chunk = { items: [], bytes: 0 };
    }
    chunk.items.push(item);
    chunk.bytes += bytes;
  }
  if (chunk.items.length > 0) yield chunk;
}
