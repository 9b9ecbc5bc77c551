// Each owner's own process or session of a server, started on demand and stopped when idle.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import type { Settings } from "../settings.js";
import { Server, type ServerHost } from "./server.js";

// The only owner while authentication is off. The server that lists the tools is then theirs.
const LOCAL = "local";
// A shared server that needs an operator's connection has one copy, under this name.
const EVERYONE = "everyone";
// At the limit, a process that has been idle for this long makes way for another.
const SPARED_MS = 60_000;
const SWEEP_MS = 5000;

type HostCopies = ServerHost["copies"];

export class Copies implements HostCopies {
  readonly #byServer = new Map<Server, Map<string, Server>>();
  /** The copies that are programs, until they have exited. */
  readonly #programs = new Set<Server>();
  readonly #sweeper: Periodic;
  // Otherwise all that a copy does would count as part of the step that first needed it.
  readonly #outsideCalls = AsyncLocalStorage.snapshot();

  constructor(
    private readonly settings: Pick<Settings, "auth" | "serverIdle" | "maxServerProcesses">,
    log: Log,
  ) {
    this.#sweeper = new Periodic(Math.min(SWEEP_MS, settings.serverIdle / 2), log, () =>
      this.#sweep(),
    );
  }

  for(main: Server, given: string): Server | undefined {
    const owner = main.entry.rules.shared ? EVERYONE : given;
    if (this.#servesAll(main, owner)) return main;
    const copy = this.#byServer.get(main)?.get(owner) ?? this.#start(main, owner);
    copy?.want();
    return copy;
  }

  /** The owner's copy, if it is already running. */
  running(main: Server, owner: string): Server | undefined {
    const copy = this.#byServer.get(main)?.get(main.entry.rules.shared ? EVERYONE : owner);
    return copy?.connection && copy;
  }

  of(main: Server): Server[] {
    return [...(this.#byServer.get(main)?.values() ?? [])];
  }

  get fullness(): string {
    return `All ${this.settings.maxServerProcesses} processes for other servers are in use (TASKLEDGER_MAX_SERVER_PROCESSES)`;
  }

  /** Its copies are stopped with it. */
  forget(main: Server): void {
    for (const copy of this.of(main)) this.#programs.delete(copy);
    this.#byServer.delete(main);
  }

  stop(): Promise<void> {
    return this.#sweeper.stop();
  }

  /** Without a session, a server over HTTP has no state that a second connection would keep apart. */
  #servesAll(main: Server, owner: string): boolean {
    if (main.identity.isPersonal) return main.isStopping;
    const isAlone = owner === LOCAL && this.settings.auth !== "required";
    return main.entry.rules.shared || main.isStopping || isAlone || main.isStateless;
  }

  #start(main: Server, owner: string): Server | undefined {
    const isProgram = "command" in main.entry.reach;
    if (isProgram && this.#programs.size >= this.settings.maxServerProcesses) {
      this.#makeWay();
      return undefined;
    }
    const copy = new Server(main.entry, main.host, { main, owner });
    const copies = this.#byServer.get(main) ?? new Map<string, Server>();
    this.#byServer.set(main, copies.set(owner, copy));
    if (isProgram) this.#programs.add(copy);
    this.#outsideCalls(() => copy.start());
    return copy;
  }

  #makeWay(): void {
    const all = [...this.#programs];
    // A stopping copy with no call is about to free a process slot.
    if (all.some(({ isStopping, idleMs }) => isStopping && idleMs > 0)) return;
    const sparedMs = ({ awaitedBy }: Server): number =>
      Math.max(SPARED_MS, awaitedBy.size > 0 ? this.settings.serverIdle : 0);
    const [idlest] = all
      .filter((copy) => copy.idleMs > sparedMs(copy))
      .sort((a, b) => a.awaitedBy.size - b.awaitedBy.size || b.idleMs - a.idleMs);
    if (idlest) void this.end(idlest);
  }

  /** Stops a server that has been replaced. Each copy waits only for its own calls. */
  retire(main: Server): Promise<void> {
    for (const copy of this.of(main)) void copy.retire().then(() => this.#programs.delete(copy));
    return main.retire();
  }

  /** Open calls finish first. The owner's next call starts another. */
  async end(copy: Server): Promise<void> {
    const copies = this.#byServer.get(copy.main);
    if (copy.owner && copies?.get(copy.owner) === copy) copies.delete(copy.owner);
    await copy.retire();
    this.#programs.delete(copy);
  }

  async #sweep(): Promise<void> {
    const isIdle = (copy: Server): boolean =>
      !copy.entry.rules.shared && copy.idleMs > this.settings.serverIdle;
    for (const copy of [...this.#byServer.keys()].flatMap((main) => this.of(main).filter(isIdle))) {
      for (const id of [...copy.awaitedBy])
        if (await copy.host.hasEnded(id)) copy.awaitedBy.delete(id);
      if (copy.awaitedBy.size === 0 && isIdle(copy)) void this.end(copy);
    }
  }
}
