// The packages that a tools folder can import without installing them.
import Module, { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(import.meta.url);

/** Always the running copy, so that a handler catches the classes that the worker throws. */
export function isOurs(specifier: string): boolean {
  return /^taskledger($|\/)/.test(specifier);
}

/** Whether to lend what the project has failed to resolve. */
export function isLent(specifier: string, error: unknown): boolean {
  const { code = "" } = error as NodeJS.ErrnoException;
  return /^(zod|drizzle-orm)($|\/)/.test(specifier) && /NOT_FOUND|NOT_EXPORTED/.test(code);
}

type Resolve = (request: string, parent: Partial<Module> | undefined, ...rest: unknown[]) => string;

/** Node's import hooks do not see `require`, which has only this private one. */
export async function lendToRequire(
  onResolve: (path: string, importer: string, found: boolean) => void,
): Promise<void> {
  await shareEntryPoints();
  const loader = Module as unknown as { _resolveFilename: Resolve };
  const next = loader._resolveFilename.bind(Module);
  const lender = Object.assign(new Module(""), {
    filename: require.resolve("./lend.js"),
    paths: require.resolve.paths("zod"),
  });
  loader._resolveFilename = (request, parent, ...rest) => {
    if (isOurs(request)) return next(request, lender);
    const importer = parent?.filename ?? "";
    try {
      const file = next(request, parent, ...rest);
      onResolve(file, importer, true);
      return file;
    } catch (error) {
      if (isLent(request, error)) return next(request, lender);
      onResolve(request.startsWith(".") ? join(importer, "..", request) : request, importer, false);
      throw error;
    }
  };
}

/** Or else tsx would compile a second copy of this package for `require`. */
async function shareEntryPoints(): Promise<void> {
  for (const subpath of Object.keys(require("../../package.json").exports)) {
    const name = `taskledger${subpath.slice(1)}`;
    const filename = require.resolve(name);
    require.cache[filename] ??= Object.assign(new Module(filename), {
      filename,
      loaded: true,
      exports: await import(name),
    });
  }
}
