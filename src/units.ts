import { z } from "zod";

/** A number of the smallest unit, or text such as "15s" or "4 MiB". */
function quantity(
  units: Record<string, number>,
  example: string,
): z.ZodType<number, number | string> {
  return z.union([z.number(), z.string()]).transform((given, context) => {
    const [, amount, unit = ""] = /^(\d+(?:\.\d+)?)\s*([a-z]*)$/i.exec(String(given).trim()) ?? [];
    const factor = typeof given === "number" ? 1 : units[unit.toLowerCase()];
    if (amount !== undefined && typeof factor === "number") return Math.round(+amount * factor);
    if (amount === "0") return 0;
    context.addIssue({
      code: "custom",
      message: `expected ${example}, got ${JSON.stringify(given)}`,
    });
    return z.NEVER;
  });
}

export const duration = quantity(
  { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 },
  "a duration such as 500ms, 15s, 10m, 2h or 30d",
);

export const byteSize = quantity(
  { "": 1, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30 },
  "a size such as 65536, 512KiB or 4MiB",
);

/** Node fires a longer timer at once. */
export const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** A century: far enough for any wait, and well inside what a timestamp holds. */
export const LONGEST_WAIT_MS = 100 * 365 * 86_400_000;
