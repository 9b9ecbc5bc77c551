import type { Database } from "../db/database.js";

/** The right to write to a task. The token is the number of the worker's claim that took it. */
export interface Lease {
  id: string;
  worker: string;
  token: number;
}

/** The first three parameters of a statement over many leases of one worker. */
export function leaseParams(leases: Lease[]): unknown[] {
  return [leases[0]?.worker, leases.map(({ id }) => id), leases.map(({ token }) => token)];
}

/** The items at places that SQL has counted from 1. */
export function pick<Item>(items: Item[], places: { n: number }[]): Item[] {
  return places.map(({ n }) => items[n - 1] as Item);
}

/** Returns those renewed. One that is left out is lost, or its row was locked for now. */
export async function renewLeases<Held extends Lease>(
  db: Database,
  leases: Held[],
  leaseMs: number,
): Promise<Held[]> {
  return pick(
    leases,
    await db.urgentQuery("select n from taskledger._renew($1, $2::uuid[], $3::int[], $4) n", [
      ...leaseParams(leases),
      leaseMs,
    ]),
  );
}

export async function lostLeases<Held extends Lease>(
  db: Database,
  leases: Held[],
): Promise<Held[]> {
  return pick(
    leases,
    await db.urgentQuery(
      "select unnest(taskledger._lost_leases($1, $2::uuid[], $3::int[])) as n",
      leaseParams(leases),
    ),
  );
}
