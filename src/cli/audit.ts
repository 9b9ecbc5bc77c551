import { Command } from "commander";
import { formatCheckpoint, parseCheckpoint } from "../audit/checkpoint.js";
import { type Findings, nameOf } from "../audit/findings.js";
import { checkProof, type Proof, proofSchema } from "../audit/proof.js";
import { proveTask } from "../audit/prove.js";
import { sealCommitted } from "../audit/seal.js";
import { readHead } from "../audit/seals.js";
import { formatTime } from "../audit/time.js";
import type { Tree } from "../audit/tree.js";
import { verifyHistory } from "../audit/verify.js";
import { LedgerError, messageOf, parseInput } from "../errors.js";
import { readTextFile } from "../text-file.js";
import { withDatabase } from "./environment.js";
import { printJson } from "./print-json.js";
import { oneLine } from "./terminal.js";

const TAMPERED = 1;
const CANNOT_TELL = 2;
const PROGRESS_MS = 1000;

export const auditCommand: Command = new Command("audit");

auditCommand
  .command("checkpoint")
  .description("seal what is committed, and print one line to keep outside the database")
  .action(() =>
    withDatabase(async (db) => {
      const head = await sealCommitted(db).catch((error: unknown) => {
        if (!(error instanceof LedgerError && error.kind === "forbidden")) throw error;
        console.error("This role may not seal, so the checkpoint covers what is sealed already.");
        return readHead(db.query);
      });
      console.log(formatCheckpoint(head));
    }),
  );

auditCommand
  .command("prove <id>")
  .description("print one task's history with its proofs, as JSON")
  .action((id: string) =>
    withDatabase(async (db) => {
      const proof = await proveTask(db, id.trim().toLowerCase());
      const findings = printer(console.error);
      checkProof(proof, parseCheckpoint(proof.checkpoint), { ...findings, record() {} });
      if (findings.problems() > 0)
        throw new LedgerError("conflict", "This task's history cannot be proved whole.");
      printJson(proof);
    }),
  );

auditCommand
  .command("verify")
  .description("check the history; exit 1 if it was tampered with, and 2 if that cannot be told")
  .option("--checkpoint <line>", "a line that was kept outside the database")
  .option("--proof <file>", "check this proof against the checkpoint, with no database")
  .exitOverride(({ exitCode }) => process.exit(exitCode && CANNOT_TELL))
  .action(async (flags: { checkpoint?: string; proof?: string }) => {
    const findings = printer(console.log);
    try {
      const checkpoint =
        flags.checkpoint === undefined ? undefined : parseCheckpoint(flags.checkpoint);
      const summary = await (flags.proof === undefined
        ? verifyDatabase(checkpoint, findings)
        : verifyProof(flags.proof, checkpoint, findings));
      if (findings.problems() === 0) console.log(summary);
    } catch (error) {
      console.error(`taskledger: ${oneLine(messageOf(error))}`);
      process.exitCode = CANNOT_TELL;
    }
    if (findings.problems() === 0) return;
    console.log(`Verification failed. Problems: ${findings.problems()}.`);
    process.exitCode = TAMPERED;
  });

async function verifyDatabase(checkpoint: Tree | undefined, findings: Findings): Promise<string> {
  let summary = "";
  await withDatabase(
    async (db) => {
      const { sealed, covered, unsealed, pruned, erased, next } = await verifyHistory(
        db,
        checkpoint,
        findings,
      );
      summary = [
        `Verified ${sealed} sealed events (${pruned} pruned, ${erased} erased). ${unsealed} more are not sealed yet.`,
        checkpoint
          ? `The checkpoint matches, and covers ${covered} of the sealed events.`
          : "Without --checkpoint, this does not show that the tree was never rebuilt.",
        `Keep for the next audit: ${next}`,
      ].join("\n");
    },
    { migrate: false },
  );
  return summary;
}

async function verifyProof(
  file: string,
  checkpoint: Tree | undefined,
  findings: Findings,
): Promise<string> {
  if (!checkpoint)
    throw new LedgerError("invalid", "--proof needs a --checkpoint to check it against.");
  const proof = readProof(file);
  checkProof(proof, checkpoint, findings);
  const payload = proof.events.findLast(({ end }) => end)?.end?.payload;
  const verified = `Verified ${proof.events.length} events of task ${proof.taskId}`;
  if (!payload) return `${verified}. They do not include its end, so others may be left out.`;
  return "salt" in payload
    ? `${verified}, with its arguments and result.`
    : `${verified}. Its arguments and result are not included.`;
}

function readProof(file: string): Proof {
  let json: unknown;
  try {
    json = JSON.parse(readTextFile(file));
  } catch (error) {
    throw new LedgerError(
      "invalid",
      `Cannot read the proof in ${file}: ${messageOf(error)}. Give a file that holds the whole output of \`taskledger audit prove\`.`,
    );
  }
  return parseInput(proofSchema, json, `proof in ${file}`);
}

function printer(print: (line: string) => void): Findings & { problems(): number } {
  let problems = 0;
  let shownAt = 0;
  return {
    problems: () => problems,
    problem(text) {
      problems++;
      print(`PROBLEM  ${text}`);
    },
    record(event) {
      const who = `by ${event.actor}, as role ${event.dbUser}`;
      print(
        oneLine(
          `${event.event.padEnd(7)}  ${formatTime(event.at)}  ${nameOf(event)}  ${who}  ${event.detail}`,
        ),
      );
    },
    progress(events, total) {
      if (Date.now() - shownAt < PROGRESS_MS || events === total) return;
      shownAt = Date.now();
      console.error(
        `Checked ${events} of ${total} events (${Math.floor((100 * events) / total)}%)`,
      );
    },
  };
}
