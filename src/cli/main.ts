#!/usr/bin/env node
import { existsSync } from "node:fs";
import { Command } from "commander";
import { VERSION } from "../version.js";
import { oneLine } from "./terminal.js";

/** Each is in the file of its name, as `lsCommand` is in ls.ts. Only the one asked for is loaded. */
const COMMANDS = {
  "To begin:": {
    "init [tools]": "write a first tool, and its test",
  },
  "On the database (DATABASE_URL):": {
    "serve [tools]": "serve a folder of tools over MCP, and run their tasks",
    "worker [tools]": "run the tasks of a folder of tools, without serving MCP",
    "check [tools]": "list the tasks under way that would diverge in this folder's code",
    migrate: "create or update the taskledger schema",
    key: "create, list and revoke API keys",
    audit: "take checkpoints of the history, verify it, and prove one task's",
    prune: "remove old history, except that of unfinished tasks",
    erase: "remove an owner's or a task's data for good, and keep the history verifiable",
  },
  "On a running server (--url, TASKLEDGER_URL, TASKLEDGER_KEY):": {
    "call <tool> [json]": "call a tool over MCP, show its progress, and print its result",
    ls: "list tasks, newest first",
    "show <id>": "show a task and its timeline",
    "cancel [id]": "cancel a task, or all that filters match",
    "retry [id]": "run a finished task again, or all that filters match",
    "proceed [id]": "let a diverged task go on in the present code, or all that filters match",
    "answer <id> [json]": "answer a task's question",
    "pause [name]": "pause a tool or a schedule, or list what is paused",
    "unpause <name>": "let a paused tool or schedule go on",
    schedules: "list schedules with their last and next run, or run one now",
    hooks: "list hooks, with their last task and what is wrong",
    subscriptions: "list webhook subscriptions, with what waits and what is wrong",
    approvals: "list the questions that wait for your approval",
    "send <id> <message>": "send a message to a task",
  },
};

const program = new Command("taskledger")
  .description("A durable task server for the Model Context Protocol, on Postgres")
  .version(VERSION);

const asked = process.argv.slice(2).find((word) => word !== "help" && word !== "--");
for (const [group, commands] of Object.entries(COMMANDS)) {
  program.commandsGroup(group);
  for (const [usage, description] of Object.entries(commands)) {
    const [name] = usage.split(" ");
    if (name === asked) {
      const command: Command = (await import(`./${name}.js`))[`${name}Command`];
      program.addCommand(command.description(description));
    } else {
      program.command(usage).description(description);
    }
  }
}

try {
  // Loaded only when needed, so that --help and --version start quickly.
  if (existsSync(".env")) (await import("../env-file.js")).loadEnvFile();
  await program.parseAsync();
} catch (error) {
  const { LedgerError } = await import("../errors.js");
  // A LedgerError's message is enough. Anything else is a bug, so print its stack.
  console.error(error instanceof LedgerError ? `taskledger: ${oneLine(error.message)}` : error);
  process.exit(1);
}
