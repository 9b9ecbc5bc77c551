/** "2027-07-01 03:00:00", as clocks in that zone show it. Undefined where that is UTC. */
export function localTime(at: Date, timeZone: string): string | undefined {
  try {
    // Sweden writes dates as ISO 8601 does.
    const [local, utc] = [timeZone, "UTC"].map((zone) =>
      at.toLocaleString("sv", { timeZone: zone }),
    );
    return local === utc ? undefined : local;
  } catch {
    // SQL has stored an unknown zone. The scheduler marks it broken when its time comes.
    return undefined;
  }
}
