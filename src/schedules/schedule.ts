import type { Timing } from "./cron.js";

/** A checked definition. */
export interface Schedule extends Timing {
  name: string;
  tool: string;
  /** As JSON. */
  arguments: string;
  owner: string;
  scopes: string[];
  overlap: "skip" | "allow";
}
