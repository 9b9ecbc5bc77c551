import { setFlagsFromString } from "node:v8";
import { type Database, openDatabase } from "../db/database.js";
import { migrate, migrateUnlessBreaking } from "../db/migrate.js";
import { createLog } from "../log.js";
import { environmentName, parseSettings, type Settings, settingsIn } from "../settings.js";

/** Flags have the names of their settings, and win over the environment. */
export function readSettings(flags: Record<string, unknown> = {}): Settings {
  const given = Object.fromEntries(
    Object.entries(flags).filter(([, value]) => value !== undefined),
  );
  return parseSettings({ ...settingsIn(process.env), ...given }, (setting) =>
    setting in given ? `--${setting}` : environmentName(setting),
  );
}

/** By default V8 optimizes much of PGlite that runs only at its start, which can double that start's CPU. */
export function preparePglite({ databaseUrl }: Settings): void {
  if (!databaseUrl) setFlagsFromString("--wasm-tiering-budget=100000000");
}

export async function withDatabase(
  work: (db: Database, settings: Settings) => Promise<void>,
  flags?: Record<string, unknown>,
): Promise<void> {
  const settings = readSettings(flags);
  preparePglite(settings);
  // Log while migrating, to show what it waits for. After that, a command reports its own errors.
  const log = createLog("warn");
  const db = await openDatabase(settings, log, flags?.migrate ? migrate : migrateUnlessBreaking);
  log.level = "silent";
  if (!settings.databaseUrl) console.error(`DATABASE_URL is not set, so this uses ${db.location}.`);
  try {
    await work(db, settings);
  } finally {
    await db.close();
  }
}
