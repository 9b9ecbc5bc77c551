// Gives the tools' modules tsx's `require`, and leaves every other module with Node's.
//
// This patches two private members of `Module`, as tsx does, because Node 20 has no public hook for
// `require`. tsx's `namespace` option would scope its hooks for us, but it breaks `import()` in
// CommonJS files, and loads second copies of the modules that the application has loaded.
import Module, { createRequire } from "node:module";
import { join } from "node:path";
import { register } from "tsx/cjs/api";
import type { ImportGraph } from "./import-graph.js";
import { isLent, isOurs } from "./lend.js";

interface Hooks {
  _resolveFilename(request: string, parent?: Partial<Module>, ...rest: unknown[]): string;
  _extensions: Record<string, (module: Module, file: string) => void>;
}

const loader = Module as unknown as Hooks;
const require = createRequire(import.meta.url);

/** Returns the function that sets the tsconfig.json, which throws if that cannot be read. */
export function hookRequire(graph: ImportGraph): (tsconfig: string | undefined) => void {
  const host = currentHooks();
  let tsx = host;

  function resolveForTools(...args: Parameters<Hooks["_resolveFilename"]>): string {
    const [request, parent] = args;
    const importer = parent?.filename ?? "";
    if (isOurs(request)) return require.resolve(request);
    try {
      // Node tries the extensions that have a handler, so tsx's must be in place meanwhile.
      const _extensions = { ...loader._extensions, ...tsx._extensions };
      const file = withMembers(loader, { _extensions }, () =>
        tsx._resolveFilename.apply(Module, args),
      );
      graph.addImport(file, importer);
      return file;
    } catch (error) {
      if (isLent(request, error)) return require.resolve(request);
      throw error;
    }
  }

  /** tsx calls this for each path that a request may mean. */
  function resolveCandidate(...args: Parameters<Hooks["_resolveFilename"]>): string {
    const [request, parent] = args;
    const importer = parent?.filename ?? "";
    try {
      return host._resolveFilename.apply(Module, args);
    } catch (error) {
      graph.addMissing(request.startsWith(".") ? join(importer, "..", request) : request, importer);
      throw error;
    }
  }

  loader._resolveFilename = (...args) => {
    const [request, parent] = args;
    const importer = parent?.filename ?? "";
    // tsx uses a data: URL for a CommonJS file that it compiled for `import`.
    return graph.has(importer) || request.startsWith("data:") || importer.startsWith("data:")
      ? resolveForTools(...args)
      : host._resolveFilename.apply(Module, args);
  };
  // A file whose extension has no handler goes to the one for .js, so none needs to be added.
  for (const extension of Object.keys(host._extensions)) {
    loader._extensions[extension] = (module, file) =>
      (graph.has(file) ? tsx : host)._extensions[extension]?.(module, file);
  }

  return (tsconfig) => {
    // tsx patches a copy of the host's hooks, and reads its tsconfig.json from the environment.
    const copy = { _resolveFilename: resolveCandidate, _extensions: { ...host._extensions } };
    tsx = withMembers(process, { env: { ...process.env, TSX_TSCONFIG_PATH: tsconfig } }, () =>
      withMembers(loader, copy, () => {
        register();
        return currentHooks();
      }),
    );
  };
}

function currentHooks(): Hooks {
  return { _resolveFilename: loader._resolveFilename, _extensions: { ...loader._extensions } };
}

/** Replaces some members of `target` while `run` runs. */
function withMembers<Target extends object, Value>(
  target: Target,
  members: Partial<Target>,
  run: () => Value,
): Value {
  const before = Object.keys(members).map((key) => [key, target[key as keyof Target]]);
  Object.assign(target, members);
  try {
    return run();
  } finally {
    Object.assign(target, Object.fromEntries(before));
  }
}
