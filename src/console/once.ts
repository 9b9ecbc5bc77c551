// Stops a form that is submitted twice from acting twice. Such a form carries a random token.
import { createHash } from "node:crypto";

const REMEMBERED = 1000;

type Once = <Value>(form: unknown[] | undefined, act: () => Promise<Value>) => Promise<Value>;

/** Returns a function that runs `act` once for each form, within this process. */
export function oncePerForm(): Once {
  const outcomes = new Map<string, Promise<unknown>>();
  return <Value>(form: unknown[] | undefined, act: () => Promise<Value>) => {
    if (!form) return act();
    const key = createHash("sha256").update(JSON.stringify(form)).digest("base64");
    const outcome = outcomes.get(key) ?? act();
    outcomes.set(key, outcome);
    outcome.catch(() => outcomes.delete(key));
    const [oldest = ""] = outcomes.keys();
    if (outcomes.size > REMEMBERED) outcomes.delete(oldest);
    return outcome as Promise<Value>;
  };
}
