/** What `taskledger.left_behind` says has become of a dead worker's task. */
export const FATES = ["held", "queued", "taken over", "succeeded", "failed", "cancelled"] as const;

export type Fate = (typeof FATES)[number];
