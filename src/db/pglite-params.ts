/** The command line of Postgres in PGlite, in a folder or in memory. */
export async function startParams(): Promise<string[]> {
  const { PGlite } = await import("@electric-sql/pglite");
  // Each start zeroes the shared buffers, 128 MB by default, which only cache what is in memory
  // anyway.
  return [...PGlite.defaultStartParams, "-c", "shared_buffers=32MB"];
}
