import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { type MessagePort, receiveMessageOnPort } from "node:worker_threads";

const OUR_CODE = fileURLToPath(new URL("..", import.meta.url));

/** The user's own code: neither a dependency nor this package. */
export function isProjectFile(file: string): boolean {
  return isAbsolute(file) && !/[\\/]node_modules[\\/]/.test(file) && !file.startsWith(OUR_CODE);
}

type Role = "entry" | "helper" | "dependency" | "missing";

/**
 * The files of a tools folder, and all that they import. Only these are compiled and resolved as
 * under tsx, so that an application which embeds the ledger keeps Node's own behaviour.
 *
 * `require` runs on the main thread and import hooks on another. Each has a copy, and `port` keeps
 * the two in step.
 */
export class ImportGraph {
  /** Never cleared, since a handler from before a reload may still import something. */
  readonly #files = new Set<string>();
  readonly #paths = new Map<Role, Set<string>>();

  constructor(private readonly port: MessagePort) {}

  /** tsx appends a query to some file names. */
  has(file: string): boolean {
    this.#receive();
    return this.#files.has(file.replace(/\?.*/, ""));
  }

  /** The paths that have had this role since the last `reset`. */
  paths(role: Role): ReadonlySet<string> {
    this.#receive();
    return this.#paths.get(role) ?? new Set();
  }

  addEntry(file: string): void {
    this.#add("entry", file);
  }

  addImport(file: string, importer: string): void {
    if (isProjectFile(file) && isProjectFile(importer)) this.#add("helper", file);
    else if (isAbsolute(file) && !file.startsWith(OUR_CODE) && !this.#files.has(file))
      this.#add("dependency", file);
  }

  addMissing(path: string, importer: string): void {
    if (isProjectFile(path) && isProjectFile(importer)) this.#add("missing", path);
  }

  reset(): void {
    this.#receive();
    this.#paths.clear();
  }

  #add(role: Role, path: string): void {
    this.#record(role, path);
    this.port.postMessage([role, path]);
  }

  #record(role: Role, path: string): void {
    if (role !== "missing") this.#files.add(path);
    this.#paths.set(role, (this.#paths.get(role) ?? new Set<string>()).add(path));
  }

  #receive(): void {
    for (const [role, path] of pendingMessages<[Role, string]>(this.port)) this.#record(role, path);
  }
}

/** Reads synchronously: a `message` event could come after the import that depends on it. */
export function* pendingMessages<Message>(port: MessagePort): Generator<Message> {
  for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port))
    yield next.message;
}
