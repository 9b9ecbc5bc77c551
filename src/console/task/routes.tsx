import { type Context, Hono } from "hono";
import { z } from "zod";
import type { Database } from "../../db/database.js";
import { LedgerError, parseInput, taskNotFound } from "../../errors.js";
import { readOutputTail } from "../../files/read.js";
import { readLogs } from "../../logs/store.js";
import type { Messages } from "../../messages/messages.js";
import { canReceive } from "../../messages/store.js";
import { readMessage } from "../../messages/typed.js";
import { readCurrent } from "../../operator/overview.js";
import { readAttempts, readEvents, readFiles, readSteps } from "../../operator/past.js";
import { readStanding } from "../../operator/standing.js";
import { readTimeline } from "../../operator/timeline.js";
import { isTaskId, taskIdIn } from "../../task/id.js";
import { takeAnswer } from "../answer.js";
import { type Env, page, redirect } from "../page.js";
import type { Refused } from "../question-form.js";
import { readTaskCards } from "../questions/read.js";
import { listUrl } from "../task-table.js";
import { OUTPUT_SHOWN } from "./files.js";
import { sendKeyOf, typedIn, type Unsent } from "./message-form.js";
import { TaskPage } from "./task-page.js";

const start = z.coerce.number().int().min(0).optional();
const startsOfLists = z.object({
  attempts: start,
  steps: start,
  history: start,
  log: start,
  files: start,
});

export function taskRoutes(db: Database, messages: Messages): Hono<Env> {
  const app = new Hono<Env>();

  async function show(
    c: Context<Env>,
    id: string,
    again?: { refused?: Refused; unsent?: Unsent },
  ): Promise<Response> {
    const starts = parseInput(startsOfLists, c.req.query(), "address");
    const task = await readCurrent(db, id);
    if (!task) throw taskNotFound();
    const [standing, timeline, files, attempts, steps, history, logs, output] = await Promise.all([
      task.finishedAt ? readStanding(db, id) : undefined,
      readTimeline(db, id),
      readFiles(db, id, starts.files),
      readAttempts(db, id, starts.attempts),
      readSteps(db, id, starts.steps),
      readEvents(db, id, starts.history),
      readLogs(db, id),
      readOutputTail(db, id, OUTPUT_SHOWN),
    ]);
    const parts = {
      task,
      standing,
      timeline,
      files,
      starts,
      attempts,
      steps,
      history,
      logs,
      output,
      questions: await readTaskCards(db, c, task.id),
      takesMessages: !task.finishedAt && (await canReceive(db, id)),
      ...again,
    };
    return page(c, task.tool, <TaskPage base={c.var.base} {...parts} />, again ? 400 : 200);
  }

  function toTask(c: Context<Env>, id: string, notice: string): Response {
    return redirect(c, `${c.var.base}/tasks/${id}`, notice);
  }

  // A pasted link may be cut short, or have the end of its sentence on it.
  app.on("GET", ["/tasks/:id", "/tasks/:id/"], (c) => {
    const given = c.req.param("id") ?? "";
    if (isTaskId(given)) return show(c, given);
    const { base } = c.var;
    const id = taskIdIn(`/tasks/${given}`);
    return c.redirect(id ? `${base}/tasks/${id}` : listUrl(base, { search: given }));
  });

  app.post("/tasks/:id/cancel", async (c) => {
    const id = c.req.param("id");
    if (await c.var.operator.cancel(id)) return toTask(c, id, "You cancelled the task.");
    return toTask(c, id, (await c.var.operator.whyTooLate(id)).message);
  });

  app.post("/tasks/:id/proceed", async (c) => {
    const id = c.req.param("id");
    const { operator } = c.var;
    if (await operator.proceed(id)) {
      const { finishedAt } = await operator.show(id, { limit: 1 });
      return toTask(
        c,
        id,
        finishedAt ? "The undo is given up." : "The task goes on in the present code.",
      );
    }
    return toTask(
      c,
      id,
      (await operator.whyTooLate(id, "The task is no longer diverged.")).message,
    );
  });

  for (const [action, done] of [
    ["retry", "retried"],
    ["resume", "resumed"],
  ]) {
    app.post(`/tasks/:id/${action}`, async (c) => {
      const from = new URLSearchParams(await c.req.text()).get("from") ?? undefined;
      const options = { resume: action === "resume", from };
      const { id, isNew } = await c.var.operator.retryOnce(c.req.param("id"), options);
      const what = isNew ? `You ${done} the task.` : `The task had already been ${done}.`;
      return toTask(c, id, `${what} This is the new one.`);
    });
  }

  app.post("/tasks/:id/answer", async (c) => {
    const id = c.req.param("id");
    const form = new URLSearchParams(await c.req.text());
    const taken = await takeAnswer(db, c.var.visitor, {
      id,
      name: form.get("question") ?? "",
      form,
    });
    return typeof taken === "string" ? toTask(c, id, taken) : show(c, id, { refused: taken });
  });

  app.post("/tasks/:id/send", async (c) => {
    const id = c.req.param("id");
    const form = new URLSearchParams(await c.req.text());
    const typed = typedIn(form);
    try {
      await messages.send(id, readMessage(typed), c.var.visitor.actor, sendKeyOf(form));
      return toTask(c, id, "Your message is sent.");
    } catch (error) {
      if (!(error instanceof LedgerError)) throw error;
      return show(c, id, { unsent: { typed, problem: error.message } });
    }
  });
  return app;
}
