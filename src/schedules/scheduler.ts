import type { Database } from "../db/database.js";
import { messageOf } from "../errors.js";
import type { Log } from "../log.js";
import { Periodic } from "../periodic.js";
import { lastTimeIn, readTiming } from "./cron.js";
import {
  type Advance,
  advanceSchedules,
  type DueSchedule,
  readDue,
  removeRetiredSchedules,
} from "./times.js";

const POLL_MS = 1000;
// Long enough for the process that got there first to commit.
const LOST_RACE_MS = 50;
const TIDY_EVERY_MS = 3_600_000;

type Times = Pick<Advance, "dueAt" | "nextAt" | "problem">;

/** Starts the tasks of schedules when they are due. Any number may run at once. */
export function startScheduler(db: Database, log: Log): Periodic {
  let tidiedAt = 0;
  const scheduler = new Periodic(POLL_MS, log, async () => {
    if (Date.now() - tidiedAt > TIDY_EVERY_MS) {
      tidiedAt = Date.now();
      await removeRetiredSchedules(db);
    }
    const { now, due, waitMs } = await readDue(db);
    if (due.length === 0) return waitMs ?? undefined;

    // Schedules for many customers tend to share their times.
    const known = new Map<string, Times>();
    const advances = due.map((each) => {
      const key = JSON.stringify([each.cron, each.timeZone, each.from]);
      const times = known.get(key) ?? timesOf(each, now);
      known.set(key, times);
      if (times.problem)
        log.error({ schedule: each.schedule }, `a schedule is broken: ${times.problem}`);
      return { ...each, ...times };
    });
    return (await advanceSchedules(db, advances)) > 0 ? 0 : LOST_RACE_MS;
  });
  db.hints.on("scheduled", scheduler.runSoon);
  scheduler.runSoon();
  return scheduler;
}

/** Of the times that were missed, only the last one runs. */
function timesOf(schedule: DueSchedule, now: number): Times {
  try {
    const next = readTiming(schedule);
    const due = lastTimeIn(next, schedule.from, now);
    return { dueAt: due === undefined ? undefined : new Date(due), nextAt: new Date(next(now)) };
  } catch (error) {
    // The row was written in SQL, which cannot check it.
    return { problem: messageOf(error) };
  }
}
