// The Connections page. Owners see their own connections, and the console shows the shared ones.
import { type Context, Hono } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import { LedgerError } from "../../errors.js";
import type { Connecting, Person } from "../../gateway/identity/connecting.js";
import type { Settings } from "../../settings.js";
import { type Env, page, redirect } from "../page.js";
import { cookieOptions } from "../sign-in/cookie.js";
import { ConnectionsPage, Leaving } from "./page.js";

export const CONNECTION_PATHS = ["/connections", "/connections/callback"];

const HANDSHAKE_SECONDS = 3600;

// With authentication off, this cookie is all that ties a callback to the person who began it.
const cookieOf = (state: string): string => `taskledger_connect_${state}`;

function personOf({ var: { area, caller, visitor } }: Context<Env>): Person {
  if (area === "console") return { ...visitor, forShared: true };
  return { ...caller, actor: caller.owner, forShared: false };
}

export function connectionRoutes(connecting: Connecting, settings: Settings): Hono<Env> {
  const app = new Hono<Env>();
  const pageOf = (c: Context<Env>): string => `${c.var.base}/connections`;

  async function signIn(c: Context<Env>, server: string): Promise<Response> {
    const back = new URL(`${pageOf(c)}/callback`, settings.publicUrl ?? c.req.url);
    const { url, state } = await connecting.beginSignIn(personOf(c), server, back.href);
    const options = { ...cookieOptions(c, settings), path: back.pathname };
    setCookie(c, cookieOf(state), server, { ...options, maxAge: HANDSHAKE_SECONDS });
    // The content policy lets no form lead to another site, even by a redirect.
    c.header("refresh", `0; url=${url}`);
    return page(c, "Connections", <Leaving url={url} />);
  }

  app.get("/connections", async (c) => {
    const person = personOf(c);
    const { server, for: meant } = c.req.query();
    const all = await connecting.list(person);
    const connections = server ? all.filter((each) => each.server === server && each.takes) : all;
    if (server && connections.length === 0)
      throw new LedgerError("not_found", "There is no such server to connect to here.");
    if (meant && !connections.some(({ id }) => id.endsWith(meant))) {
      throw new LedgerError(
        "forbidden",
        `This link was made for someone else, and you are signed in as ${person.owner}.`,
      );
    }
    const owner = person.forShared ? undefined : person.owner;
    return page(
      c,
      "Connections",
      <ConnectionsPage action={pageOf(c)} {...{ connections, owner }} />,
    );
  });

  app.post("/connections", async (c) => {
    const person = personOf(c);
    const form = new URLSearchParams(await c.req.text());
    const [server, id] = [form.get("server") ?? "", form.get("id") ?? ""];
    // Someone else may have signed in since the form was drawn, in another tab.
    if (!(await connecting.list(person)).some((each) => each.id === id && each.server === server))
      throw new LedgerError(
        "forbidden",
        "This form is out of date, or is not yours. Open the page again.",
      );
    if (form.get("do") === "sign-in") return signIn(c, server);
    if (form.get("do") === "end") {
      await connecting.end(person, id);
      return redirect(c, pageOf(c), `The connection to "${server}" has ended.`);
    }
    const said = await connecting.give(person, server, (name) => form.get(`secret:${name}`) ?? "");
    return redirect(c, pageOf(c), said);
  });

  return app.get("/connections/callback", async (c) => {
    const returned = new URL(c.req.url).searchParams;
    const state = returned.get("state") ?? "";
    const server = /^[\w-]+$/.test(state) ? getCookie(c, cookieOf(state)) : undefined;
    if (!server) {
      throw new LedgerError(
        "forbidden",
        "This sign-in was not begun in this browser at this address, has been used, or took too long. Sign in again.",
      );
    }
    const person = personOf(c);
    const said = await connecting.finishSignIn(person, server, returned);
    deleteCookie(c, cookieOf(state), { path: `${pageOf(c)}/callback` });
    // Not a redirect: a browser that comes from another site would withhold the notice's cookie.
    const connections = await connecting.list(person);
    const owner = person.forShared ? undefined : person.owner;
    return page(
      c,
      "Connections",
      <ConnectionsPage action={pageOf(c)} {...{ connections, owner, said }} />,
    );
  });
}
