import { Hono } from "hono";
import { baseUrl, METADATA_PATH } from "../auth/bearer.js";
import { consoleRoutes } from "../console/routes.js";
import { createEndpoint } from "../mcp/endpoint.js";
import type { Service } from "../mcp/exchange.js";
import type { Relay } from "../mcp/relay.js";
import type { Database } from "../store/database.js";
import { apiRoutes } from "./api.js";
import { readJson } from "./body.js";
import { checkOrigins } from "./origins.js";

interface AppParts {
  service: Service;
  db: Database | undefined;
  relay: Relay | undefined;
  monitoring: Hono;
}

/** Its middleware is bound to its own paths, so that it can be mounted in another app. */
export function createApp({ service, db, relay, monitoring }: AppParts): Hono {
  const { settings, auth, tools, log } = service;
  const app = new Hono();
  const origins = checkOrigins(settings, auth);
  const endpoint = createEndpoint(service, relay);

  app.all("/mcp", origins, ({ req }) => endpoint(req.raw, () => readJson(req.raw, settings)));
  app.route("/", monitoring);
  if (db) {
    app.use("/api/*", origins).route("/api", apiRoutes(db, auth, settings, log));
    app.use("/console/*", origins).route("/console", consoleRoutes(db, auth, settings, log));
  }

  if (settings.oauthIssuer) {
    const scopes = [...new Set([...tools.values()].flatMap((tool) => tool.requiredScopes))];
    app.on(["GET", "OPTIONS"], [METADATA_PATH, `${METADATA_PATH}/mcp`], origins, (c) =>
      c.json({
        resource: `${baseUrl(c.req.raw, settings)}/mcp`,
        authorization_servers: [settings.oauthIssuer],
        scopes_supported: scopes,
        bearer_methods_supported: ["header"],
      }),
    );
  }
  return app;
}
