import { Registry } from "prom-client";
import type { Streams } from "../mcp/streams.js";
import type { Database } from "../store/database.js";
import type { Activity } from "../worker/activity.js";

export interface Metrics extends Activity {
  registry: Registry;
}

export function createMetrics(_db: Database | undefined, _streams: Streams): Metrics {
  return { registry: new Registry(), started() {}, ended() {}, leaseLapsed() {} };
}
