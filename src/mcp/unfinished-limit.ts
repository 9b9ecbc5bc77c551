const SHARES = 16;
const VALID_MS = 1000;

/**
 * Counting an owner's unfinished tasks at every start would be slow. So a replica counts once a
 * second, and lets the owner start a sixteenth of the room that is left without counting again.
 * The function returns false when a start must be checked exactly, under a lock.
 */
export function createUnfinishedLimit(
  limit: number,
  countUnfinished: (owner: string) => Promise<number>,
): (owner: string) => Promise<boolean> {
  const rooms = new Map<string, Promise<{ left: number }>>();
  let validUntil = 0;

  return async (owner) => {
    if (performance.now() > validUntil) {
      rooms.clear();
      validUntil = performance.now() + VALID_MS;
    }
    let room = rooms.get(owner);
    if (!room) {
      room = countUnfinished(owner).then((count) => ({
        left: Math.floor((limit - count) / SHARES),
      }));
      rooms.set(owner, room);
      room.catch(() => rooms.delete(owner));
    }
    const share = await room;
    if (share.left <= 0) return false;
    if (--share.left === 0) rooms.delete(owner);
    return true;
  };
}
