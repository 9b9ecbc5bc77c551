import { setTimeout as delay } from "node:timers/promises";
import { LedgerError } from "../errors.js";
import type { Submitted } from "../task/submit.js";

const SHARES = 16;
const VALID_MS = 1000;
/** How often a start that waits for others looks for room, which a task's end may have made. */
const LOOK_AGAIN_MS = 250;

/** Given a number, it is refused if the owner has that many unfinished tasks, under a lock. */
type Start = (maxUnfinished?: number) => Promise<Submitted>;

/** What one replica knows of one owner. */
interface Room {
  /** How many more starts need no check. */
  share: number;
  /** The last count left no share, so each start is checked. */
  nearLimit: boolean;
  validUntil: number;
  counting?: Promise<void>;
  /** The starts that were let through and have not ended. A count may miss any of them. */
  underWay: number;
  /** Those among them that took a share. */
  unchecked: Set<Promise<Submitted>>;
}

/**
 * Counting an owner's unfinished tasks at every start would be slow. So a replica counts once a
 * second, and lets the owner start a sixteenth of the room that is left without counting again.
 */
export function createUnfinishedLimit(
  limit: number,
  countUnfinished: (owner: string) => Promise<number>,
): (owner: string, start: Start) => Promise<Submitted> {
  const rooms = new Map<string, Room>();
  let forgetAfter = 0;

  function roomOf(owner: string): Room {
    const now = performance.now();
    if (now > forgetAfter) {
      forgetAfter = now + VALID_MS;
      for (const [name, { validUntil, counting, underWay }] of rooms)
        if (now > validUntil && !counting && underWay === 0) rooms.delete(name);
    }
    let room = rooms.get(owner);
    if (!room) {
      room = { share: 0, nearLimit: false, validUntil: 0, underWay: 0, unchecked: new Set() };
      rooms.set(owner, room);
    }
    return room;
  }

  async function recount(owner: string, room: Room): Promise<void> {
    const giveUpAt = performance.now() + VALID_MS;
    for (;;) {
      const { underWay } = room;
      const unseen = [...room.unchecked];
      const sixteenth = Math.floor((limit - underWay - (await countUnfinished(owner))) / SHARES);
      // Other replicas cannot see the unchecked starts either, so these still fill the share.
      room.share = sixteenth - unseen.length;
      if (room.share > 0 || sixteenth <= 0 || performance.now() > giveUpAt) break;
      // Waiting for them is quicker than checking a burst of starts one by one.
      await untilOneEnds(unseen);
    }
    room.validUntil = performance.now() + VALID_MS;
    room.nearLimit = room.share <= 0;
  }

  async function unchecked(room: Room, start: Start): Promise<Submitted> {
    if (--room.share === 0) room.validUntil = 0;
    const started = start();
    room.unchecked.add(started);
    try {
      return await started;
    } finally {
      room.unchecked.delete(started);
    }
  }

  /** The check may not see the unchecked starts, so it leaves a place for each of them. */
  async function checked(room: Room, start: Start): Promise<Submitted> {
    for (;;) {
      const unseen = [...room.unchecked];
      try {
        return await start(limit - unseen.length);
      } catch (error) {
        const refused = error instanceof LedgerError && error.kind === "limit";
        if (!refused || unseen.length === 0) throw error;
      }
      // One may have been counted twice, or may make no task.
      await untilOneEnds(unseen);
    }
  }

  return async (owner, start) => {
    const room = roomOf(owner);
    while (performance.now() > room.validUntil) {
      room.counting ??= recount(owner, room).finally(() => {
        room.counting = undefined;
      });
      await room.counting;
    }
    room.underWay++;
    try {
      return await (room.nearLimit ? checked(room, start) : unchecked(room, start));
    } finally {
      room.underWay--;
    }
  };
}

function untilOneEnds(starts: Promise<unknown>[]): Promise<unknown> {
  return Promise.race([...starts, delay(LOOK_AGAIN_MS, undefined, { ref: false })]).catch(() => {});
}
