// The two ways in which a route answers: with a page, or with a redirect that says what happened.
import { createHash } from "node:crypto";
import type { Context } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import type { Child } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Visitor } from "../auth/visitor.js";
import type { Operator } from "../operator/operator.js";
import type { Caller } from "../task/task.js";
import { fitText } from "../text.js";
import { type Area, Layout, type Notice } from "./layout.js";

export type Env = {
  Variables: {
    area: Area;
    /** The path at which a browser reaches the server. */
    root: string;
    /** The same for the area. */
    base: string;
    /** The requested path, as the browser has it. */
    path: string;
    /** Set while there is a sign-in that can be ended. */
    signedIn?: boolean;
    hasConnections: boolean;
    /** Whether owners get a list of their tasks. */
    canList: boolean;
    /** In the owner's area. */
    caller: Caller;
    /** In the console. */
    visitor: Visitor;
    operator: Operator;
    /** The approvers' scopes that this sign-in asked the issuer for, if it may ask for more. */
    askedApprovers?: string[];
  };
};

// The notice goes in a cookie. In the URL it would stay in bookmarks, and any link could forge one.
const NOTICE = "taskledger_notice";
const NOTICE_SECONDS = 30;
// Counted after URL encoding. nginx takes 4 KiB for all of a response's headers.
const NOTICE_BYTES = 2000;

const PAGES = [
  ["Queues", ""],
  ["Tasks", "/tasks"],
  ["Schedules", "/schedules"],
  ["Workers", "/workers"],
  ["Approvals", "/approvals"],
];

export function enterArea(c: Context<Env>, area: Area): void {
  c.set("area", area);
  c.set("base", `${c.var.root}/${area}`);
}

/** The pages that this person may open. */
export function pagesOf(c: Context<Env>): string[][] {
  const { area, visitor, caller, hasConnections, canList } = c.var;
  const more = hasConnections ? [["Connections", "/connections"]] : [];
  if (!(visitor ?? caller)) return [];
  if (area === "tasks") return [...(canList ? [["Your tasks", ""]] : []), ...more];
  return [...PAGES, ...more].filter(
    ([name]) => visitor.role !== "approver" || name === "Approvals",
  );
}

/** The page of this area on which a link or a button was pressed. */
export function cameFrom(c: Context<Env>): string | undefined {
  const referer = c.req.header("referer");
  if (!referer || !URL.canParse(referer)) return undefined;
  const { pathname, search } = new URL(referer);
  if (!`${pathname}/`.startsWith(`${c.var.base}/`)) return undefined;
  // These paths render their parent page and cannot be requested again, so return the parent.
  const above = pathname.replace(/\/(answer|send|callback|sign-in|signed-in)$/, "");
  return above === pathname ? pathname + search : above;
}

export async function page(
  c: Context<Env>,
  title: string,
  content: Child,
  status: ContentfulStatusCode = 200,
): Promise<Response> {
  const { area, base, signedIn } = c.var;
  // Nobody is signed in on the sign-in page.
  const owner = ((c.var.visitor ?? c.var.caller) as Caller | undefined)?.owner;
  const isRefresh = c.req.header("x-refresh") !== undefined;
  const notice = isRefresh ? undefined : takeNotice(c);
  const wasPressed = notice !== undefined || c.req.header("referer") !== undefined;
  const html = await (
    <Layout {...{ area, base, title, owner, signedIn, notice, wasPressed }} pages={pagesOf(c)}>
      {content}
    </Layout>
  ).toString();
  if (!isRefresh || status !== 200) return c.html(html, status);
  // A form's token and the address to refresh from may be new each time, and the old ones still work.
  const lasting = html.replace(/ (name="token" value|data-from)="[^"]*"/g, "");
  const tag = `W/"${createHash("sha256").update(lasting).digest("base64url")}"`;
  c.header("etag", tag);
  return c.req.header("if-none-match") === tag ? c.body(null, 304) : c.html(html);
}

function takeNotice(c: Context<Env>): Notice | undefined {
  const kept = getCookie(c, NOTICE);
  if (!kept) return undefined;
  deleteCookie(c, NOTICE, { path: c.var.base });
  const [kind, ...words] = kept.split(" ");
  return { kind: kind === "problem" ? kind : "notice", text: words.join(" ") };
}

export function redirect(
  c: Context<Env>,
  url: string,
  notice: string,
  kind: Notice["kind"] = "notice",
): Response {
  // The script sent the form, and shows the notice without leaving the page.
  if (c.req.header("x-refresh")) return c.text(notice);
  let text = fitText(notice, NOTICE_BYTES);
  while (encodeURIComponent(text).length > NOTICE_BYTES) text = fitText(text, text.length - 10);
  setCookie(c, NOTICE, `${kind} ${text}`, {
    path: c.var.base,
    httpOnly: true,
    sameSite: "Strict",
    maxAge: NOTICE_SECONDS,
  });
  return c.redirect(url, 303);
}
