// Which task's handler is calling, so that what it starts with `ledger.submit` is traced to a hook.
import { AsyncLocalStorage } from "node:async_hooks";

let running: AsyncLocalStorage<string> | undefined;

/** Called only in a process that has a hook, since AsyncLocalStorage has a cost. */
export function followHandlers(): void {
  running ??= new AsyncLocalStorage();
}

export function asTask<Value>(id: string, handler: () => Value): Value {
  return running ? running.run(id, handler) : handler();
}

export function runningTask(): string | undefined {
  return running?.getStore();
}
