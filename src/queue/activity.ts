export type Ending = "completed" | "failed" | "retrying" | "waiting" | "released" | "lost";

/** What workers and sweepers tell whoever counts. */
export interface Activity {
  started(tool: string, waitedMs: number): void;
  ended(tool: string, ending: Ending, ranMs: number): void;
  leaseLapsed(tool: string): void;
}
