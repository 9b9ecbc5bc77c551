// What the tools declare, and the checker holds them to.
export const LEASE_MS = 1500;
export const CUSTOMERS = 4;
export const PER_CUSTOMER = 2;
export const STARTS_PER_SECOND = 40;
export const MAP_WIDTH = Number(process.env.CHAOS_MAP_WIDTH ?? 100);
export const MAP_CONCURRENCY = Math.ceil(MAP_WIDTH / 4);
export const STEP_TRIES = 3;
export const WORKER_SLOTS = 32;

/** A bank pays a small amount at once, a large one after an approval, and no larger one. */
export const AMOUNTS = { small: 500, large: 5000, forbidden: 5001 };
export const serverOf = (n) => (n % 5 < 2 ? "stdio" : "http");

/** Each line of a file is a UUID. One file in ten takes several chunks. */
export const linesOfFile = (n) => (n % 10 === 0 ? 20_000 : 30);
