import { expect, test } from "vitest";
import { lastTimeIn, readTiming } from "../../dist/schedules/cron.js";

const MINUTE = 60_000;
const DAY = 86_400_000;

function timesBetween(next, from, to) {
  const times = [];
  for (let time = next(from); time <= to; time = next(time)) times.push(time);
  return times;
}

test.each([
  ["30 2 * * *", "2027-03-27", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]],
  ["30 2 * * *", "2027-10-30", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]],
  ["*/30 2 * * *", "2027-03-28", ["03-28T01:00", "03-29T00:00", "03-29T00:30"]],
  ["*/30 2 * * *", "2027-10-30T23:00Z", ["10-31T00:00", "10-31T00:30", "11-01T01:00"]],
  ["30 * * * *", "2027-03-28", ["03-28T00:30", "03-28T01:30", "03-28T02:30"]],
  ["30 * * * *", "2027-10-31", ["10-31T00:30", "10-31T01:30", "10-31T02:30"]],
])("in Paris, %s after %s runs once at each time", (cron, start, expected) => {
  const next = readTiming({ cron, timeZone: "Europe/Paris" });
  const times = timesBetween(next, Date.parse(start), Date.parse(start) + 3 * DAY).slice(0, 3);
  expect(times.map((time) => new Date(time).toISOString().slice(5, 16))).toEqual(expected);
});

test.each([
  ["America/New_York", "2027-03-14", "2027-11-07"],
  // Half an hour, a gap that ends at midnight, and one that starts at midnight.
  ["Australia/Lord_Howe", "2027-10-03", "2027-04-04"],
  ["America/Nuuk", "2025-03-30", "2025-10-26"],
  ["America/Santiago", "2025-09-07", "2025-04-06"],
])("in %s, the times are those that someone watching the clock would find", (timeZone, ...days) => {
  const format = new Intl.DateTimeFormat("sv", {
    timeZone,
    dateStyle: "short",
    timeStyle: "short",
  });
  const clock = (time) => Date.parse(`${format.format(time).replace(" ", "T")}Z`);
  const STEP = 15 * MINUTE;
  for (const day of days.map(Date.parse)) {
    const [from, to] = [day - DAY, day + DAY];
    expect(clock(to) - clock(from)).not.toBe(to - from);
    for (const hours of [[0], [1], [2], [23], [1, 2, 3], [0, 2, 22, 23]]) {
      const watched = [];
      for (let time = from + STEP, seen = clock(from); time <= to; time += STEP) {
        const passed = [];
        while (seen < clock(time)) {
          seen += STEP;
          passed.push(new Date(seen).getUTCHours());
        }
        if (passed.some((hour) => hours.includes(hour))) watched.push(time);
      }
      const next = readTiming({ cron: `*/15 ${hours} * * *`, timeZone });
      expect(timesBetween(next, from, to)).toEqual(watched);
      for (let now = from + MINUTE; now < to; now += 149 * MINUTE)
        expect(lastTimeIn(next, from + 1, now)).toBe(watched.findLast((time) => time <= now));
    }
  }
});

test("the last missed time is found after years, without going through the others", () => {
  const next = readTiming({ cron: "* * * * * *", timeZone: "Europe/Paris" });
  let calls = 0;
  const counted = (time) => ++calls && next(time);
  expect(lastTimeIn(counted, 0, 1_800_000_000_999)).toBe(1_800_000_000_000);
  expect(calls).toBeLessThan(50);
});
