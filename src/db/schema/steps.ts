import { sql } from "drizzle-orm";
import {
  bigint,
  boolean,
  check,
  index,
  integer,
  primaryKey,
  text,
  uuid,
} from "drizzle-orm/pg-core";
import { instant, json, taskledger } from "./columns.js";
import { taskReference } from "./tasks.js";

// A step's failure is a separate kind, so that it can never be read as the step's value.
const KINDS = [
  "step",
  "failure",
  "sleep",
  "signal",
  "question",
  "message",
  "children",
  "patch",
  "defaults",
  "late",
  "repeat",
  "began",
  "final",
  "unheard",
  "tail",
] as const;

/** Entries that stand for no call, and that operators are not shown. */
export const BOOKKEEPING = [
  "defaults",
  "late",
  "repeat",
  "began",
  "final",
  "unheard",
  "tail",
] as const;

const STATES = ["waiting", "done", "timed_out", "again"] as const;

const listed = (values: readonly string[]) => sql.raw(values.map((each) => `'${each}'`).join(", "));

export const taskSteps = taskledger.table(
  "task_steps",
  {
    taskId: taskReference(),
    kind: text("kind", { enum: KINDS }).notNull(),
    name: text("name").notNull(),
    state: text("state", { enum: STATES }).notNull(),
    message: text("message"),
    request: json("request"),
    value: json("value"),
    createdAt: instant("created_at").notNull().default(sql`clock_timestamp()`),
    wakeAt: instant("wake_at"),
    settledAt: instant("settled_at"),
    seq: integer("seq"),
    tries: integer("tries"),
    blamed: boolean("blamed").notNull().default(false),
    settledBy: text("settled_by"),
    approvers: text("approvers"),
    rootId: uuid("root_id"),
    childrenLeft: integer("children_left"),
    callSeq: integer("call_seq"),
    optional: boolean("optional").notNull().default(false),
    inside: text("inside"),
    nextCalls: text("next_calls").array(),
    namesakes: text("namesakes").array(),
    key: text("key"),
    keyedAt: instant("keyed_at"),
    inputTokens: bigint("input_tokens", { mode: "number" }),
    outputTokens: bigint("output_tokens", { mode: "number" }),
    startedAt: instant("started_at"),
    laterTries: instant("later_tries").array(),
    thrownIn: integer("thrown_in"),
  },
  (step) => [
    primaryKey({ name: "task_steps_pkey", columns: [step.taskId, step.kind, step.name] }),
    index("task_steps_by_root")
      .on(step.rootId)
      .where(sql`root_id is not null and state = 'waiting'`),
    index("task_steps_approvals")
      .on(step.approvers, step.createdAt)
      .where(sql`approvers is not null and state = 'waiting'`),
    index("task_steps_closed_by_root")
      .on(step.rootId, step.settledAt)
      .where(sql`root_id is not null and state <> 'waiting'`),
    index("task_steps_closed_approvals")
      .on(step.settledAt)
      .where(sql`approvers is not null and state <> 'waiting'`),
    index("task_steps_by_approver")
      .on(step.settledBy, step.settledAt)
      .where(sql`approvers is not null and state = 'done'`),
    index("task_steps_by_key").on(step.key, step.state).where(sql`key is not null`),
    check("kind_is_known", sql`kind in (${listed(KINDS)})`),
    check("state_is_known", sql`state in (${listed(STATES)})`),
  ],
);
