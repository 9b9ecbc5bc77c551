import type { StoredEvent } from "./events.js";

/** Where a verifier reports, as it goes. */
export interface Findings {
  /** A sign of tampering. */
  problem(text: string): void;
  /** A prune or an erasure, which someone should be able to account for. */
  record(event: StoredEvent): void;
  progress(events: number, total: number): void;
}

export function nameOf({ id, taskId }: { id: number; taskId: string | null }): string {
  return taskId ? `event ${id} of task ${taskId}` : `event ${id}`;
}
