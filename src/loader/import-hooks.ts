// Node's import hooks, which run in a thread of their own. They pass the tools' modules to tsx's
// hooks, and leave every other module alone. tsx's own `register` would apply to the whole process.
import { readFileSync } from "node:fs";
import type { InitializeHook, LoadHook, ResolveHook } from "node:module";
import { dirname } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { MessagePort } from "node:worker_threads";
import { ImportGraph, isProjectFile, pendingMessages } from "./import-graph.js";
import { isLent, isOurs } from "./lend.js";

export interface HookPorts {
  graph: MessagePort;
  /** Gets the path of a tsconfig.json whenever one is to be read. */
  tsconfigs: MessagePort;
}

// It ships no types.
const tsx: {
  initialize: InitializeHook<{ tsconfig: string | undefined }>;
  resolve: ResolveHook;
  load: LoadHook;
} = await import("tsx/esm" as string);

/** The module that imports the tools. */
const LOADER = new URL("project.js", import.meta.url).href;

let graph: ImportGraph;
let tsconfigs: MessagePort;

export const initialize: InitializeHook<HookPorts> = (ports) => {
  graph = new ImportGraph(ports.graph);
  tsconfigs = ports.tsconfigs;
};

export const resolve: ResolveHook = async (specifier, context, next) => {
  if (context.parentURL !== LOADER && !graph.has(fileOf(context.parentURL)))
    return next(specifier, context);
  for (const tsconfig of pendingMessages<string | undefined>(tsconfigs))
    await tsx.initialize({ tsconfig });
  return tsx.resolve(specifier, context, (candidate, changes) =>
    resolveCandidate(candidate, { ...context, ...changes }, next),
  );
};

export const load: LoadHook = (url, context, next) => {
  if (!graph.has(fileOf(url))) return next(url, context);
  return tsx.load(url, context, (source, changes) =>
    loadSource(source, { ...context, ...changes }, next),
  );
};

/** tsx calls this for each path that a specifier may mean. */
const resolveCandidate: ResolveHook = async (specifier, context, next) => {
  const { parentURL = "" } = context;
  const importer = fileOf(parentURL);
  const lend = () => next(specifier, { ...context, parentURL: import.meta.url });
  if (isOurs(specifier)) return lend();
  let resolved: Awaited<ReturnType<ResolveHook>>;
  try {
    resolved = await next(specifier, context);
  } catch (error) {
    if (isLent(specifier, error)) return lend();
    if (/^(\.|file:)/.test(specifier) && URL.canParse(specifier, parentURL))
      graph.addMissing(fileOf(new URL(specifier, parentURL).href), importer);
    throw error;
  }
  const file = fileOf(resolved.url);
  graph.addImport(file, importer);
  if (!isProjectFile(file) || !isProjectFile(importer)) return resolved;
  // A module passes its fragment on to its imports: see `fragmentOf` in project.ts.
  const inherited = new URL(parentURL).hash;
  // On Node 20, tsx gives a .cts file a full `require` only if its URL has a query.
  if (file.endsWith(".cts"))
    return { ...resolved, url: `${pathToFileURL(file)}?cts${inherited.slice(1)}` };
  if (!inherited.startsWith("#taskledger=")) return resolved;
  const url = new URL(inherited, resolved.url).href;
  return { ...resolved, url, format: formatOf(url, file) ?? resolved.format };
};

/** What this returns, tsx compiles. */
const loadSource: LoadHook = async (url, context, next) => {
  const file = fileOf(url);
  if (!isProjectFile(file)) return next(url, context);
  const loaded = await next(url, { ...context, format: formatOf(url, file) ?? context.format });
  if (!loaded.format?.startsWith("module") || !/\.m?tsx?$/.test(file)) return loaded;
  return { ...loaded, source: withCommonJsNames(String(loaded.source), file) };
};

function fileOf(url: string | undefined): string {
  return url?.startsWith("file:") ? fileURLToPath(url) : "";
}

function formatOf(url: string, file: string): "module" | undefined {
  if (!/#taskledger=\d+-esm/.test(url) || !/\.[jt]sx?$/.test(file)) return undefined;
  return /(^|;)\s*(import|export)[\s{*"']/m.test(readFileSync(file, "utf8")) ? "module" : undefined;
}

/** TypeScript may use these even in ESM. If a module declares one itself, tsx drops our import. */
function withCommonJsNames(source: string, file: string): string {
  if (!/\b(require\s*[(.]|__dirname|__filename)/.test(source)) return source;
  const names = `import { createRequire } from "node:module";
    export const __filename = ${JSON.stringify(file)}, __dirname = ${JSON.stringify(dirname(file))};
    export const require = createRequire(__filename);`;
  const from = `data:text/javascript,${encodeURIComponent(names)}`;
  // On the first line, so that every line keeps its number.
  return source.replace(
    /^\uFEFF?(#!.*)?/,
    () => `import { require, __dirname, __filename } from "${from}";`,
  );
}
