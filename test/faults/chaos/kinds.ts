// The kinds of task that callers start: its tool, what its caller does, and how it must end.
import * as acts from "./acts.js";
import { AMOUNTS, MAP_WIDTH, serverOf } from "./tools/_sizes.js";

const ROWS = ["row 0", "row 1", "row 2"];
const [YES, NO] = ["accept", "decline"];

const accept = acts.vote(() => [YES, YES]);
const decline = acts.vote(() => [NO, NO]);
const dispute = acts.vote((n, round) => ((n >> round) % 2 ? [YES, NO] : [NO, YES]));

const inTurn =
  (...each) =>
  async (caller) => {
    for (const act of each) await act(caller);
  };

/** A call of one of the banks. ./check-calls.ts says when it may fail. */
const call = (name, args, act) => ({
  tool: (n) => `${serverOf(n)}_${name}`,
  script: "call",
  args,
  ends: ["completed", "failed"],
  act: inTurn(...(act ? [act] : []), acts.resumeCall),
});

/** The previous release serves these too. */
export const RELEASED_KINDS = {
  steps: { tool: "job" },
  sleep: { tool: "job" },
  question: { tool: "job" },
  flaky: { tool: "job" },
  doomed: { tool: "job", ends: ["failed"] },
  cancel: { tool: "job", ends: ["cancelled", "completed"], act: acts.soon(acts.cancel) },
  repeat: { tool: "job" },
};

export const KINDS = {
  ...RELEASED_KINDS,
  race: {},
  caught: {},
  tries: { gives: () => "Refused" },
  rows: { gives: () => "Undone" },
  files: { act: acts.readFiles },

  tree: { gives: (n) => [[ROWS, ROWS], n] },
  wide: { gives: () => Array.from({ length: MAP_WIDTH }, (_, index) => `leaf ${index}`) },
  limits: { gives: () => ["leaf 0", "nap 1", "stumble 2", ...ROWS] },
  felled: { ends: ["cancelled"], act: acts.fell(acts.cancel) },
  overdue: { tool: "hurried", script: "felled", ends: ["failed"] },
  stopped: { script: "bough", ends: ["failed"], act: acts.fell(acts.fail) },
  resume: { gives: () => ["row 0", "nap 1", "fragile 2"], act: acts.resumeTwice },

  inbox: { act: acts.sendUnkeyed },
  mail: { gives: () => ["a", "b", "c"], act: acts.sendEachTwice },
  contest: { gives: (n) => n, act: acts.contend },
  wager: { act: acts.soon(acts.signal) },
  signals: { act: acts.soon(acts.signalTwice) },
  callback: { gives: (n) => `done ${n}` },
  approval: { act: dispute },
  agent: { gives: () => "3 results", act: dispute },

  order: {},
  "failed order": { ends: ["failed"], act: acts.retryAtOnce },
  "refused order": {},
  "cancelled order": {
    script: "order",
    ends: ["cancelled", "completed"],
    act: acts.midway(acts.cancel),
  },
  "stopped order": { script: "stuck order", ends: ["failed"], act: acts.midway(acts.fail) },
  "overdue order": { tool: "hurried", script: "stuck order", ends: ["failed"] },
  refund: { ends: ["completed", "failed"], act: acts.tryToResume },

  "free call": call("pay", { amount: AMOUNTS.small }),
  "approved call": call("pay", { amount: AMOUNTS.large }, accept),
  "declined call": call("pay", { amount: AMOUNTS.large }, decline),
  "forbidden call": call("pay", { amount: AMOUNTS.forbidden }),
  "lost call": call("pay", { amount: AMOUNTS.small, hangUpChance: 1 }),
  "safe call": call("quote", { hangUpChance: 0.3 }),
};
