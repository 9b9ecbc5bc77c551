import type { Database } from "../db/database.js";
import type { Query } from "../db/driver.js";
import { LedgerError } from "../errors.js";
import { isTaskId } from "../task/id.js";
import { formatCheckpoint } from "./checkpoint.js";
import { readPayloads, readTaskEvents } from "./events.js";
import { closingLeaf, leavesIn, type SealedLeaf } from "./leaf.js";
import type { Proof } from "./proof.js";
import { includes } from "./ranges.js";
import { sealCommitted } from "./seal.js";
import { findSeals, readHead, readSealOfLeaf, type Seal } from "./seals.js";
import { formatTime } from "./time.js";
import { pathSpans, peakSpans, rootOf, type Span, Tree } from "./tree.js";

/** A task's events, each with its path in the latest tree. Seals them first, if they need it. */
export async function proveTask(db: Database, taskId: string): Promise<Proof> {
  const { query } = db;
  const events = isTaskId(taskId) ? await readTaskEvents(query, taskId) : [];
  if (events.length === 0)
    throw new LedgerError("not_found", "The history has no events of a task with this id.");
  let head = await readHead(query);
  if (events.some(({ id }) => includes(head.open, id)))
    head = await sealCommitted(db).catch(explainRefusal);

  const sealed = new Map<number, { leaf: SealedLeaf; index: number }>();
  for (const position of await findSeals(
    query,
    events.map(({ id }) => id),
  )) {
    for (const [place, leaf] of leavesIn((await readSealOfLeaf(query, position)) as Seal).entries())
      if (leaf.taskId === taskId) sealed.set(leaf.id, { leaf, index: position + place });
  }
  const pathOf = (index: number): Span[][] => pathSpans(index, [0, head.size]).map(peakSpans);
  const subtrees = [...sealed.values()].flatMap(({ index }) => pathOf(index).flat());
  const hashes = await hashSubtrees(query, subtrees);
  const [task] = (await readPayloads(query, [taskId]).next()).value ?? [];

  return {
    format: "taskledger-proof-1",
    taskId,
    checkpoint: formatCheckpoint(head),
    events: events.map(({ taskId: _, ...event }) => {
      const found = sealed.get(event.id);
      if (!found) throw damaged(`Event ${event.id} is in no seal`);
      const { salt, personal, payloadSalt, end } = found.leaf;
      const payload = task &&
        payloadSalt && {
          salt: payloadSalt,
          status: task.status,
          arguments: task.arguments,
          result: task.result,
          error: task.error,
        };
      return {
        ...event,
        at: formatTime(event.at),
        personal: salt ? { salt } : { hash: personal },
        end: end && { earlier: end.earlier, payload: payload || { hash: end.payload } },
        index: found.index,
        path: pathOf(found.index).map((spans) =>
          rootOf(spans.map((span) => hashes.get(span.join()) as string)),
        ),
      };
    }),
  };
}

/** Inner nodes are not stored. Each is recomputed from the seal that holds its last leaf. */
async function hashSubtrees(query: Query, spans: Span[]): Promise<Map<string, string>> {
  const wanted = new Set(spans.map((span) => span.join()));
  const hashes = new Map<string, string>();
  for (const span of spans) {
    if (hashes.has(span.join())) continue;
    const seal = await readSealOfLeaf(query, span[1] - 1);
    if (seal) {
      const before = await readHead(query, seal.position);
      const tree = new Tree(before.size, before.peaks);
      for (const leaf of [...leavesIn(seal).map(({ bytes }) => bytes), closingLeaf(seal)])
        tree.append(leaf, (made, hash) => wanted.has(made.join()) && hashes.set(made.join(), hash));
    }
    if (!hashes.has(span.join())) throw damaged(`Leaf ${span[1] - 1} is in no seal`);
  }
  return hashes;
}

function damaged(cause: string): LedgerError {
  return new LedgerError("conflict", `${cause}. Run \`taskledger audit verify\`.`);
}

function explainRefusal(error: unknown): never {
  if (!(error instanceof LedgerError && error.kind === "forbidden")) throw error;
  throw new LedgerError(
    "conflict",
    "Some of this task's events are not sealed yet, and this role may not seal. Try again in a few seconds, while a server or a worker runs.",
  );
}
