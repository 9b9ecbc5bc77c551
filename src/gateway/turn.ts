// Finds the connection that takes an owner's request, and waits a little if there is none yet.
import { setTimeout as delay } from "node:timers/promises";
import { RetryAfterError } from "../errors.js";
import type { Connection } from "./connection.js";
import { NeedError } from "./identity/need.js";
import type { Ask, Call } from "./open-calls.js";
import type { Server } from "./server.js";

export interface Turn {
  /** The owner's copy, or the server itself. */
  server: Server;
  connection: Connection;
  call: Call;
}

interface Wish {
  owner: string;
  /** The tool, or the method of another request. */
  what: string;
  signal: AbortSignal;
  /** Set only for a task. Other requests cannot park, so they wait longer. */
  ask?: Ask;
}

// A wait this short is cheaper to spend in the worker than to park the task for.
const BRIEF_WAIT_MS = 2500;
const START_WAIT_MS = { task: 10_000, request: 50_000 };
export const SHORTEST_PAUSE_MS = 2000;

/** Throws a `RetryAfterError` that says why, or a `NeedError`, if the request cannot be sent now. */
export async function takeTurn(main: Server, { owner, what, signal, ask }: Wish): Promise<Turn> {
  const { copies, identities } = main.host;
  const began = performance.now();
  for (let isAdmitted = false; ; ) {
    if (!isAdmitted && main.identity.isPersonal) {
      await identities.admit(main, owner);
      isAdmitted = true;
    }
    signal.throwIfAborted();
    const server = copies.for(main, owner);
    if (server?.identity.refusal && server.status.state === "on demand" && !server.isStopping) {
      const need = await identities.needAfter(server, owner, server.identity.refusal);
      if (need) throw new NeedError(need);
      isAdmitted = false;
    }
    if (server?.connection && !server.trouble) {
      const call = server.connection.calls.begin(owner, what, ask);
      signal.addEventListener("abort", call.end);
      void call.ended.then(() => signal.removeEventListener("abort", call.end));
      return { server, connection: server.connection, call };
    }
    const waitedMs = performance.now() - began;
    if (!server) {
      if (waitedMs > (ask ? 0 : START_WAIT_MS.request))
        throw new RetryAfterError(SHORTEST_PAUSE_MS, copies.fullness);
    } else {
      const { state, since } = server.status;
      const troubledMs = Date.now() - since.getTime();
      const mayWaitMs =
        state === "starting" ? START_WAIT_MS[ask ? "task" : "request"] : BRIEF_WAIT_MS;
      // The longer a server has been down, the less often its calls retry.
      if (server.isStopping || Math.max(troubledMs, waitedMs) > mayWaitMs)
        throw new RetryAfterError(
          Math.min(Math.max(troubledMs / 4, SHORTEST_PAUSE_MS), 60_000),
          server.trouble + server.identity.hint,
        );
    }
    await delay(20, undefined, { signal });
  }
}
