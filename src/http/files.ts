// A task's files and output, for its owner and for operators. docs/files.md is the reference.
import { Hono } from "hono";
import type { Auth } from "../auth/auth.js";
import { bearerToken, Challenge } from "../auth/bearer.js";
import { ADMIN_SCOPE } from "../auth/visitor.js";
import type { Database } from "../db/database.js";
import { taskNotFound } from "../errors.js";
import { ANY_TASK, openFile } from "../files/read.js";
import { fileResponse, type OpenStream } from "../files/response.js";
import { hasTask, listFiles, type Reach } from "../files/store.js";
import type { Service } from "../mcp/request.js";
import type { Access } from "../mcp/streams.js";
import type { Caller } from "../task/task.js";
import { jsonErrors } from "./json-errors.js";
import { checkOrigins } from "./origins.js";

export function fileRoutes(db: Database, { auth, streams, settings, log }: Service): Hono {
  const app = new Hono().onError(jsonErrors(settings, log));
  const origins = checkOrigins(settings, auth);

  async function identify(request: Request): Promise<Access & { reach: Reach }> {
    const token = bearerToken(request.headers.get("authorization") ?? undefined);
    const identity = await auth.identify(token);
    if (!identity) throw Challenge.unauthenticated(token);
    return { ...identity, request, token, reach: reachOf(auth, identity.caller) };
  }

  // Only paths that start with an id are ours: a host application may have its own under /files.
  const task = "/files/:taskId{[0-9a-f-]{36}}";

  app.on(["GET", "OPTIONS"], `${task}/`, origins, async (c) => {
    const taskId = c.req.param("taskId");
    if (!(await hasTask(db, (await identify(c.req.raw)).reach, taskId))) throw taskNotFound();
    c.header("cache-control", "no-store");
    return c.json({ files: await listFiles(db, taskId) });
  });

  app.on(["GET", "OPTIONS"], `${task}/:name{.+}`, origins, async (c) => {
    const access = await identify(c.req.raw);
    const file = await openFile(db, access.reach, c.req.param("taskId"), c.req.param("name"));
    const openStream: OpenStream = () => {
      // A dummy stream, so that the download counts as one, and ends on revocation or shutdown.
      const stream = streams.open(access);
      stream.response.body
        ?.pipeTo(new WritableStream(), { signal: c.req.raw.signal })
        .catch(() => {});
      return stream;
    };
    const follows = !["false", "0"].includes(c.req.query("follow") ?? "false");
    return fileResponse(db, c.req.raw, file, follows ? openStream : undefined);
  });
  return app;
}

function reachOf(auth: Auth, { owner, scopes }: Caller): Reach {
  if (scopes.includes(ADMIN_SCOPE)) return ANY_TASK;
  // With authentication off on loopback, the one caller is also the operator.
  return auth.required || auth.anonymous ? { owner } : {};
}
