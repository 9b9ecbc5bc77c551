// Replicas that can spend their allowances at once without passing the limit together.
const SHARES = 16;
const VALID_MS = 1000;

/**
 * Spares the limit on unfinished tasks a count for every task. An owner far below it may start a
 * share of what is left unchecked, for a second. The function returns false when a start must be
 * checked exactly, under a lock.
 */
export function createAllowance(
  limit: number,
  countUnfinished: (owner: string) => Promise<number>,
): (owner: string) => Promise<boolean> {
  const allowances = new Map<string, Promise<{ left: number }>>();
  let validUntil = 0;

  return async (owner) => {
    if (performance.now() > validUntil) {
      allowances.clear();
      validUntil = performance.now() + VALID_MS;
    }
    let allowance = allowances.get(owner);
    if (!allowance) {
      allowance = countUnfinished(owner).then((count) => ({
        left: Math.floor((limit - count) / SHARES),
      }));
      allowances.set(owner, allowance);
      allowance.catch(() => allowances.delete(owner));
    }
    const share = await allowance;
    if (share.left <= 0) return false;
    if (--share.left === 0) allowances.delete(owner);
    return true;
  };
}
