// The owner's pages. They read and act through the same calls as MCP, so its rules hold here too.
import type { Context, Hono } from "hono";
import { LedgerError } from "../../errors.js";
import { OUTPUT } from "../../files/names.js";
import { openFile, readOutputTail } from "../../files/read.js";
import { fileResponse } from "../../files/response.js";
import { listFiles } from "../../files/store.js";
import { readExactResult } from "../../operator/payloads.js";
import { encodeCursor } from "../../task/cursor.js";
import { isFinal } from "../../task/task.js";
import { takeAnswer } from "../answer.js";
import { areaApp, type PageParts } from "../area.js";
import { CONNECTION_PATHS, connectionRoutes } from "../connections/routes.js";
import { type Env, page, redirect } from "../page.js";
import type { Refused } from "../question-form.js";
import { readTaskCards, viewerOf } from "../questions/read.js";
import { sendContent, sendPayload } from "../task/downloads.js";
import { OUTPUT_SHOWN } from "../task/files.js";
import { sendKeyOf } from "../task/message-form.js";
import { OwnerListPage } from "./list-page.js";
import { messageIn } from "./message-card.js";
import { readLabels } from "./read.js";
import { OwnerTaskPage } from "./task-page.js";

// Only paths that start with an id are ours: a host application may have its own under /tasks.
const TASK = "/:id{[0-9a-f-]{36}}";

const idOf = (c: Context<Env>): string => c.req.param("id") ?? "";

/** A cursor is exclusive, so a page that starts at `id` needs the cursor of the next id up. */
function cursorAt(id: string): string {
  const hex = (BigInt(`0x${id.replaceAll("-", "")}`) + 1n).toString(16).padStart(32, "0");
  return encodeCursor(hex.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-"));
}

export function ownerRoutes(parts: PageParts): Hono<Env> {
  const { db, tasks, messages, connecting } = parts;
  const app = areaApp("tasks", ["/", `${TASK}/*`, ...(connecting ? CONNECTION_PATHS : [])], parts);
  if (connecting) app.route("/", connectionRoutes(connecting, parts.settings));

  async function show(
    c: Context<Env>,
    again?: { refused?: Refused; unsent?: Refused },
  ): Promise<Response> {
    const { root, caller } = c.var;
    const task = await tasks.get(idOf(c), caller, true);
    const [labels, questions, files, taken] = await Promise.all([
      readLabels(db, caller.owner, [task.id]),
      readTaskCards(db, c, task.id),
      listFiles(db, task.id),
      isFinal(task.status) && !again ? undefined : messages.takenFromOwner(task.id, caller),
    ]);
    const attached = files.filter(({ name }) => name !== OUTPUT);
    const output =
      attached.length < files.length ? await readOutputTail(db, task.id, OUTPUT_SHOWN) : undefined;
    const result = task.result && (await readExactResult(db, task.id));
    const shown = {
      root,
      task: { ...task, result },
      labels,
      questions,
      files: attached,
      output,
      messages: taken,
      ...again,
    };
    return page(c, task.tool, <OwnerTaskPage {...shown} />, again ? 400 : 200);
  }

  function toTask(c: Context<Env>, notice: string): Response {
    return redirect(c, `${c.var.base}/${idOf(c)}`, notice);
  }

  app.get("/", async (c) => {
    const { root, caller } = c.var;
    if (!tasks.canList) {
      const why = "Tasks are not listed, because authentication is off on a network.";
      throw new LedgerError("forbidden", `${why} Open a task by its link.`);
    }
    const cursor = c.req.query("cursor") || undefined;
    const found = await tasks.list(caller, cursor);
    const ids = found.tasks.map(({ id }) => id);
    const [labels, newest] = await Promise.all([
      readLabels(db, caller.owner, ids),
      cursor ? tasks.list(caller) : found,
    ]);
    const pinned = cursor ?? (ids[0] && cursorAt(ids[0]));
    const hasNewer = newest.tasks[0]?.id !== ids[0];
    return page(c, "Your tasks", <OwnerListPage {...{ root, found, labels, pinned, hasNewer }} />);
  });

  app.get(TASK, (c) => show(c));

  app.post(`${TASK}/cancel`, async (c) => {
    const cancelled = await tasks.cancel(idOf(c), c.var.caller);
    return toTask(c, cancelled ? "You cancelled the task." : "The task had already finished.");
  });

  app.post(`${TASK}/answer`, async (c) => {
    const form = new URLSearchParams(await c.req.text());
    const name = form.get("question") ?? "";
    const { id } = await tasks.get(idOf(c), c.var.caller, false);
    const taken = await takeAnswer(db, viewerOf(c), { id, name, form });
    return typeof taken === "string" ? toTask(c, taken) : show(c, { refused: taken });
  });

  app.post(`${TASK}/send`, async (c) => {
    const { caller } = c.var;
    const form = new URLSearchParams(await c.req.text());
    const { id } = await tasks.get(idOf(c), caller, false);
    const taken = await messages.takenFromOwner(id, caller);
    try {
      await messages.sendAsOwner(id, taken && messageIn(taken, form), caller, sendKeyOf(form));
      return toTask(c, "Your message is sent.");
    } catch (error) {
      if (!(error instanceof LedgerError) || !taken || error.kind === "forbidden") throw error;
      return show(c, { unsent: { form, problem: error.message } });
    }
  });

  app.get(`${TASK}/files/:name{.+}`, async (c) => {
    const reach = { owner: c.var.caller.owner };
    return fileResponse(db, c.req.raw, await openFile(db, reach, idOf(c), c.req.param("name")));
  });

  app.get(`${TASK}/result.json`, async (c) => {
    await tasks.get(idOf(c), c.var.caller, false);
    return sendPayload(c, db, "result");
  });

  app.get(`${TASK}/content/:index{\\d+}`, async (c) => {
    await tasks.get(idOf(c), c.var.caller, false);
    return sendContent(c, db);
  });

  return app.all(`${TASK}/*`, (c) => {
    const url = `${c.var.base}/${idOf(c)}`;
    if (c.var.path === `${url}/`) return c.redirect(url);
    throw new LedgerError("not_found", "There is no such page.");
  });
}
