#!/usr/bin/env node
import { Command } from "commander";
import { LedgerError } from "../task/errors.js";
import { VERSION } from "../version.js";
import { loadEnvFile } from "./environment.js";
import { keyCommand } from "./key.js";
import { migrateCommand } from "./migrate.js";
import { pruneCommand } from "./prune.js";
import { serveCommand } from "./serve.js";
import { oneLine } from "./terminal.js";
import { workerCommand } from "./worker.js";

const program = new Command("taskledger")
  .description("A durable task server for the Model Context Protocol, on Postgres")
  .version(VERSION)
  .commandsGroup("On the database (DATABASE_URL):")
  .addCommand(serveCommand)
  .addCommand(workerCommand)
  .addCommand(migrateCommand)
  .addCommand(keyCommand)
  .addCommand(pruneCommand);

try {
  loadEnvFile();
  await program.parseAsync();
} catch (error) {
  // A refusal explains itself. Anything else is a bug, and its stack belongs in the report.
  console.error(error instanceof LedgerError ? `taskledger: ${oneLine(error.message)}` : error);
  process.exit(1);
}
