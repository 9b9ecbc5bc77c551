// The packages that a tools folder can import without installing them.

/** Always the running copy, so that a handler catches the classes that the worker throws. */
export function isOurs(specifier: string): boolean {
  return /^taskledger($|\/)/.test(specifier);
}

/** Whether to fall back on our copy of a package that the project failed to resolve. */
export function isLent(specifier: string, error: unknown): boolean {
  const { code = "" } = error as NodeJS.ErrnoException;
  return /^(zod|drizzle-orm)($|\/)/.test(specifier) && /NOT_FOUND|NOT_EXPORTED/.test(code);
}
