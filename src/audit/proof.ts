// One task's history with its inclusion proofs, and how to check it with no database.
import { z } from "zod";
import { LedgerError } from "../errors.js";
import { isTaskId } from "../task/id.js";
import { parseCheckpoint } from "./checkpoint.js";
import { erasedIn } from "./erasures.js";
import type { StoredEvent } from "./events.js";
import { type Findings, nameOf } from "./findings.js";
import { hashPayload, hashPersonal, leafOf } from "./leaf.js";
import { parseTime } from "./time.js";
import { climb, pathSpans, peakSpans, rootOf, type Span, type Tree } from "./tree.js";

const hash = z.string().regex(/^[\da-f]{64}$/, "expected 64 hexadecimal digits");
const salt = z.string().regex(/^[\da-f]{32}$/, "expected 32 hexadecimal digits");
const text = z.string().nullable();

export const proofSchema = z.strictObject({
  format: z.literal("taskledger-proof-1"),
  taskId: z.string().refine(isTaskId, "expected a task id"),
  checkpoint: z.string(),
  events: z
    .array(
      z.strictObject({
        id: z.int(),
        at: z.iso.datetime({ precision: 6 }),
        event: z.string(),
        status: text,
        attempt: z.int().nullable(),
        tool: text,
        dbUser: z.string(),
        owner: text,
        actor: z.string(),
        message: text,
        detail: text,
        personal: z.union([z.strictObject({ salt }), z.strictObject({ hash })]),
        end: z
          .strictObject({
            earlier: z.uint32(),
            payload: z.union([
              z.strictObject({
                salt,
                status: z.string(),
                arguments: z.string(),
                result: text,
                error: text,
              }),
              z.strictObject({ hash }),
            ]),
          })
          .optional(),
        index: z.int().min(0),
        path: z.array(hash),
      }),
    )
    .min(1),
});

export type Proof = z.output<typeof proofSchema>;

/** Reports what is wrong with a proof. Throws if the checkpoint is too old or new to check it. */
export function checkProof(proof: Proof, checkpoint: Tree, findings: Findings): void {
  const own = parseCheckpoint(proof.checkpoint);
  const events = proof.events.map((event) => ({
    ...event,
    taskId: proof.taskId,
    at: parseTime(event.at),
  })) satisfies StoredEvent[];
  const isErased = erasedIn(events);
  const peaks = peakSpans([0, checkpoint.size]);
  let undecided: string | undefined;

  for (const [place, event] of events.entries()) {
    const { personal, end, index, path } = event;
    const leaf = leafOf(
      event,
      "salt" in personal ? hashPersonal(personal.salt, event) : personal.hash,
      end && {
        earlier: end.earlier,
        payload:
          "salt" in end.payload ? hashPayload(end.payload.salt, end.payload) : end.payload.hash,
      },
    );
    const whole: Span = [0, own.size];
    // A complete subtree never changes, so the path through it is the same in every later tree.
    const peak = peaks.findIndex(([, last]) => index < last);
    const span = peaks[peak];

    if (
      index >= own.size ||
      path.length !== pathSpans(index, whole).length ||
      climb(leaf, index, path, whole) !== rootOf(own.peaks)
    ) {
      findings.problem(`${nameOf(event)}${end ? ", or its task's payload," : ""} was changed`);
    } else if (!span) {
      undecided = `The checkpoint is older than ${nameOf(event)}. Check the proof against a later one.`;
    } else if (span[1] > own.size) {
      undecided = "The proof is older than the checkpoint. Ask for a new proof.";
    } else if (climb(leaf, index, path, span) !== checkpoint.peaks[peak]) {
      findings.problem(`${nameOf(event)} is not in the checkpoint's tree`);
    }

    if (event.event === "erased") findings.record(event);
    if ("hash" in personal && !isErased(event))
      findings.problem(`${nameOf(event)} has no salt, and no erasure accounts for what it holds`);
    if (event.id <= (events[place - 1]?.id ?? 0))
      findings.problem(`${nameOf(event)} is repeated or out of order`);
    if (end && place < end.earlier)
      findings.problem(
        `${end.earlier - place} events before ${nameOf(event)} are left out or pruned`,
      );
  }
  if (undecided) throw new LedgerError("invalid", undecided);
}
