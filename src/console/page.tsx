// The two ways in which a route answers: with a page, or with a redirect that says what happened.
import type { Context } from "hono";
import { deleteCookie, getCookie, setCookie } from "hono/cookie";
import type { Child } from "hono/jsx";
import type { ContentfulStatusCode } from "hono/utils/http-status";
import type { Visitor } from "../auth/visitor.js";
import type { Operator } from "../operator/operator.js";
import { fitText } from "../text.js";
import { Layout } from "./layout.js";

export type Env = {
  Variables: {
    /** Where the console is mounted. */
    base: string;
    visitor: Visitor;
    operator: Operator;
  };
};

// The notice goes in a cookie. In the URL it would stay in bookmarks, and any link could forge one.
const NOTICE = "taskledger_notice";
const NOTICE_SECONDS = 30;
const NOTICE_LENGTH = 300;

export function page(
  c: Context<Env>,
  title: string,
  content: Child,
  status: ContentfulStatusCode = 200,
): Response | Promise<Response> {
  const { base } = c.var;
  // Nobody is signed in on the sign-in page.
  const role = (c.var.visitor as Visitor | undefined)?.role;
  const notice = c.req.header("x-refresh") ? undefined : getCookie(c, NOTICE);
  if (notice) deleteCookie(c, NOTICE, { path: base });
  return c.html(
    <Layout base={base} title={title} role={role} notice={notice}>
      {content}
    </Layout>,
    status,
  );
}

export function redirect(c: Context<Env>, url: string, notice: string): Response {
  setCookie(c, NOTICE, fitText(notice, NOTICE_LENGTH), {
    path: c.var.base,
    httpOnly: true,
    sameSite: "Strict",
    maxAge: NOTICE_SECONDS,
  });
  return c.redirect(url, 303);
}
