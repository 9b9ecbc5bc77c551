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
/** The first takes each owner's secret, the second takes anyone, and the third needs OAuth. */
export const serverOf = (n) => ["stdio", "stdio", "http", "oauth", "oauth"][n % 5];
export const credentialOf = (owner) => `credential.${owner}.${crypto.randomUUID()}`;

/** Each line of a file is a UUID. One file in ten takes several chunks. */
export const linesOfFile = (n) => (n % 10 === 0 ? 20_000 : 30);
