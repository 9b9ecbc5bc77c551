// Node's import hooks, beneath those of tsx. They run in a thread of their own, so what they need
// to know travels in the fragment of a module's URL, from each module to those that it imports.
import { readFileSync } from "node:fs";
import type { InitializeHook, LoadHook, ResolveHook } from "node:module";
import { dirname, isAbsolute } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { MessagePort } from "node:worker_threads";
import { isLent, isOurs } from "./lend.js";

const OUR_CODE = fileURLToPath(new URL("..", import.meta.url));

export function isProjectFile(file: string): boolean {
  return isAbsolute(file) && !/[\\/]node_modules[\\/]/.test(file) && !file.startsWith(OUR_CODE);
}

/** Empty at first, so that an application and its tools share the modules that both import. */
export function fragmentOf(edition: number, asEsm: boolean): string {
  return edition > 0 || asEsm ? `#taskledger=${edition}${asEsm ? "-esm" : ""}` : "";
}

/** A file that a project's file imports, or a path that it tried in vain. */
export interface Import {
  path: string;
  found: boolean;
}

/** Is told of each `Import`. */
let imports: MessagePort;

export const initialize: InitializeHook<MessagePort> = (port) => {
  imports = port;
};

export const resolve: ResolveHook = async (specifier, context, next) => {
  const { parentURL } = context;
  const lend = () => next(specifier, { ...context, parentURL: import.meta.url });
  if (isOurs(specifier)) return lend();
  let resolved: Awaited<ReturnType<ResolveHook>>;
  try {
    resolved = await next(specifier, context);
  } catch (error) {
    if (isLent(specifier, error)) return lend();
    const tried =
      /^(\.|file:)/.test(specifier) &&
      URL.canParse(specifier, parentURL) &&
      projectFileOf(new URL(specifier, parentURL).href);
    if (tried) imports.postMessage({ path: tried, found: false } satisfies Import);
    throw error;
  }
  const file = projectFileOf(resolved.url);
  if (!file || !parentURL || !projectFileOf(parentURL)) return resolved;
  imports.postMessage({ path: file, found: true } satisfies Import);
  const inherited = new URL(parentURL).hash;
  // Only when it has a query does tsx on Node 20 give this a `require` that can reach our package.
  if (file.endsWith(".cts"))
    return { ...resolved, url: `${pathToFileURL(file)}?cts${inherited.slice(1)}` };
  if (!inherited.startsWith("#taskledger=")) return resolved;
  const url = new URL(inherited, resolved.url).href;
  return { ...resolved, url, format: formatOf(url, file) ?? resolved.format };
};

export const load: LoadHook = async (url, context, next) => {
  const file = projectFileOf(url);
  if (!file) return next(url, context);
  const loaded = await next(url, { ...context, format: formatOf(url, file) ?? context.format });
  if (!loaded.format?.startsWith("module") || !/\.m?tsx?$/.test(file)) return loaded;
  return { ...loaded, source: withCommonJsNames(String(loaded.source), file) };
};

function projectFileOf(url: string): string | undefined {
  const file = url.startsWith("file:") ? fileURLToPath(url) : "";
  return isProjectFile(file) ? file : undefined;
}

function formatOf(url: string, file: string): "module" | undefined {
  if (!/#taskledger=\d+-esm/.test(url) || !/\.[jt]sx?$/.test(file)) return undefined;
  return /(^|;)\s*(import|export)[\s{*"']/m.test(readFileSync(file, "utf8")) ? "module" : undefined;
}

/** TypeScript may use these in any project. A module's own declaration of one takes its place. */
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
