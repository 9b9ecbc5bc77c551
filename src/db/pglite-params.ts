/** The command line of Postgres in PGlite, in a folder or in memory. */
export async function startParams(): Promise<string[]> {
  const { PGlite } = await import("@electric-sql/pglite");
  // Each start zeroes the buffers, 128 MB by default, and they only repeat what is in memory anyway.
  return [...PGlite.defaultStartParams, "-c", "shared_buffers=32MB"];
}
