// The operator API's routes for schedules and pauses.
import { Hono } from "hono";
import type { Database } from "../db/database.js";
import { LedgerError } from "../errors.js";
import type { Operator } from "../operator/operator.js";
import { readPauses, setPaused } from "../operator/pauses.js";
import { toSchedule } from "../schedules/define.js";
import { listSchedules, runSchedule, saveSchedules, unschedule } from "../schedules/store.js";
import type { Settings } from "../settings.js";
import type { Tools } from "../tools/tool.js";
import { readJson } from "./body.js";
import { sendExact } from "./exact-response.js";

type Env = { Variables: { operator: Operator } };

export function scheduleRoutes(db: Database, tools: Tools, settings: Settings): Hono<Env> {
  const api = new Hono<Env>();

  api.get("/schedules", async (c) => c.json(await listSchedules(db, c.req.query())));
  api.post("/schedules", async (c) => {
    const schedule = await toSchedule(await readJson(c.req.raw, settings), tools);
    await saveSchedules(db, c.var.operator.actor, [schedule]);
    return c.json((await listSchedules(db, { name: schedule.name })).schedules[0]);
  });
  api.post("/schedules/:name/unschedule", async (c) => {
    const name = c.req.param("name");
    if (await unschedule(db, c.var.operator.actor, name)) return c.json({ name });
    throw new LedgerError("not_found", `There is no schedule named ${JSON.stringify(name)}`);
  });
  api.post("/schedules/:name/run", async (c) => {
    const { operator } = c.var;
    const id = await runSchedule(db, operator.actor, c.req.param("name"));
    return sendExact(c, await operator.show(id), 201);
  });

  api.get("/pauses", async (c) => c.json({ pauses: await readPauses(db) }));
  for (const action of ["pause", "unpause"]) {
    for (const kind of ["tool", "schedule"]) {
      api.post(`/${kind}s/:name/${action}`, async (c) => {
        const name = c.req.param("name");
        const target = kind === "tool" ? { tool: name } : { schedule: name };
        return c.json(await setPaused(db, c.var.operator.actor, target, action === "pause"));
      });
    }
  }
  return api;
}
