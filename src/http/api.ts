// The operator API. docs/api.md is its reference.
import { type Context, Hono } from "hono";
import { z } from "zod";
import { admitOperator, admitVisitor } from "../auth/admit.js";
import type { Auth } from "../auth/auth.js";
import { bearerToken } from "../auth/bearer.js";
import type { Visitor } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { LedgerError, parseInput } from "../errors.js";
import type { Log } from "../log.js";
import type { Messages } from "../messages/messages.js";
import type { BulkAction } from "../operator/bulk-words.js";
import { LIST_NAMES, readListPage } from "../operator/lists.js";
import { Operator } from "../operator/operator.js";
import { answersOf } from "../questions/answers.js";
import { answerAndHear, inboxOf } from "../questions/approvals.js";
import { reasonOf } from "../questions/asked-again.js";
import type { Settings } from "../settings.js";
import type { Tools } from "../tools/tool.js";
import { readJson } from "./body.js";
import { eventRoutes } from "./event-routes.js";
import { sendExact } from "./exact-response.js";
import { jsonErrors } from "./json-errors.js";
import { scheduleRoutes } from "./schedule-routes.js";

type Env = { Variables: { visitor: Visitor; operator: Operator } };

const present = z.unknown().refine((value) => value !== undefined, "is required");
const matching = z.strictObject({
  filter: present,
  dryRun: z.boolean().optional(),
  selection: z.string().optional(),
});
const bodies = {
  matching,
  retryMatching: matching.extend({ resume: z.boolean().optional() }),
  complete: z.strictObject({ result: present }),
  fail: z.strictObject({ message: z.string().min(1) }),
  signal: z.strictObject({ name: z.string(), value: z.unknown().optional() }),
  signalKey: z.strictObject({ key: z.string(), value: z.unknown().optional() }),
  send: z.strictObject({ value: present, idempotencyKey: z.string().optional() }),
  answer: z.strictObject({
    name: z.string(),
    action: z.string().default("accept"),
    content: z.unknown().optional(),
  }),
};

export function apiRoutes(
  db: Database,
  auth: Auth,
  settings: Settings,
  log: Log,
  messages: Messages,
  tools: Tools,
): Hono<Env> {
  const api = new Hono<Env>().onError(jsonErrors(settings, log));

  async function bodyOf<Body>(c: Context, schema: z.ZodType<Body>): Promise<Body> {
    return parseInput(schema, await readJson(c.req.raw, settings), "body");
  }

  /** Responds with the task's state after the change. */
  function change(
    action: string,
    apply: (operator: Operator, id: string, c: Context<Env>) => Promise<boolean>,
    tooLate?: string,
  ): void {
    api.post(`/tasks/:id/${action}`, async (c) => {
      const { operator } = c.var;
      const id = c.req.param("id") ?? "";
      if (!(await apply(operator, id, c))) throw await operator.whyTooLate(id, tooLate);
      return sendExact(c, await operator.show(id));
    });
  }

  api.use(async (c, next) => {
    c.set("visitor", await admitVisitor(auth, bearerToken(c.req.header("authorization"))));
    c.header("cache-control", "no-store");
    await next();
  });

  api.get("/approvals", async (c) => c.json(await inboxOf(db, c.var.visitor, c.req.query())));
  api.get("/answers", async (c) => c.json(await answersOf(db, c.var.visitor, c.req.query())));
  api.post("/tasks/:id/answer", async (c) => {
    const { visitor } = c.var;
    const id = c.req.param("id");
    const given = await readJson(c.req.raw, settings);
    const body = () => parseInput(bodies.answer, given, "body");
    // For an approver, permission is checked before the body is validated.
    const name = visitor.role === "approver" ? String(Object(given).name) : body().name;
    const again = await answerAndHear(db, visitor, id, name, body);
    const refused = again && reasonOf(again);
    if (visitor.role === "approver") return c.json({ id, name, by: visitor.owner, refused });
    const task = await new Operator(db, settings, visitor.actor).show(id);
    return sendExact(c, { ...task, refused });
  });

  // The routes below are closed to approvers.
  api.use(async (c, next) => {
    c.set("operator", new Operator(db, settings, admitOperator(c.var.visitor)));
    await next();
  });

  api.get("/tasks", async (c) => c.json(await c.var.operator.list(c.req.query())));
  for (const action of ["cancel", "proceed"] as const) {
    api.post(`/tasks/${action}`, async (c) =>
      changeMany(c, action, await bodyOf(c, bodies.matching)),
    );
  }
  api.post("/tasks/retry", async (c) => {
    const body = await bodyOf(c, bodies.retryMatching);
    return changeMany(c, body.resume ? "resume" : "retry", body);
  });
  api.get("/tasks/:id", async (c) =>
    sendExact(c, await c.var.operator.show(c.req.param("id"), { limit: c.req.query("limit") })),
  );
  for (const list of LIST_NAMES) {
    api.get(`/tasks/:id/${list}`, async (c) =>
      sendExact(c, await readListPage(db, c.req.param("id"), list, c.req.query())),
    );
  }
  api.post("/tasks/:id/retry", async (c) => {
    const { operator } = c.var;
    const options = await readJson(c.req.raw, settings, {});
    return sendExact(c, await operator.show(await operator.retry(c.req.param("id"), options)), 201);
  });

  change("cancel", (operator, id) => operator.cancel(id));
  change("proceed", (operator, id) => operator.proceed(id), "The task has not diverged.");
  change("complete", async (operator, id, c) =>
    operator.complete(id, (await bodyOf(c, bodies.complete)).result),
  );
  change("fail", async (operator, id, c) =>
    operator.fail(id, (await bodyOf(c, bodies.fail)).message),
  );
  change(
    "signal",
    async (operator, id, c) => {
      const { name, value } = await bodyOf(c, bodies.signal);
      return operator.signal(id, name, value);
    },
    "That signal has come before, or its wait has timed out.",
  );
  change("send", async (_, id, c) => {
    const { value, idempotencyKey = c.req.header("idempotency-key") } = await bodyOf(
      c,
      bodies.send,
    );
    await messages.send(id, value, c.var.visitor.actor, idempotencyKey);
    return true;
  });

  api.post("/signals", async (c) => {
    const { key, value } = await bodyOf(c, bodies.signalKey);
    return c.json({ key, accepted: await c.var.operator.signalKey(key, value) });
  });

  api.route("/", scheduleRoutes(db, tools, settings));
  api.route("/", eventRoutes(db));

  return api.all("*", (c) => {
    throw new LedgerError("not_found", `The operator API has no ${c.req.method} at this path.`);
  });
}

async function changeMany(
  c: Context<Env>,
  action: BulkAction,
  { filter, dryRun, selection }: z.output<typeof matching>,
): Promise<Response> {
  const { operator } = c.var;
  if (dryRun && selection !== undefined)
    throw new LedgerError("invalid", "A dry run makes a selection, and takes none. Leave one out.");
  if (dryRun) return c.json(await operator.select(action, filter));
  const { counts, outcome } = await operator.changeMatching(action, filter, selection);
  return c.json({ ...outcome, leftOut: counts.leftOut });
}
