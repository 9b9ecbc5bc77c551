import { Command } from "commander";
import { withDatabase } from "./environment.js";

export const migrateCommand: Command = new Command("migrate")
  .description("create or update the taskledger schema")
  .action(() =>
    withDatabase(async (db) => console.log(`${db.location} is up to date.`), { migrate: true }),
  );
