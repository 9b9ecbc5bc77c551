/** Stops waiting for `work`, which may ignore the signal, and rejects with the signal's reason. */
export function untilAborted<Value>(
  signal: AbortSignal,
  work: () => Promise<Value>,
): Promise<Value> {
  let abort = (): void => {};
  return new Promise<Value>((resolve, reject) => {
    signal.throwIfAborted();
    abort = () => reject(signal.reason);
    signal.addEventListener("abort", abort);
    work().then(resolve, reject);
  }).finally(() => signal.removeEventListener("abort", abort));
}
