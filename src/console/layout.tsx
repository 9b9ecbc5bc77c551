import { raw } from "hono/html";
import type { FC, PropsWithChildren } from "hono/jsx";
import type { Visitor } from "../auth/visitor.js";

/** Where the console is mounted. Every link starts with it. */
export interface Mounted {
  base: string;
}

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Crect width='16' height='16' rx='4' fill='%233b5bdb'/%3E%3Cpath d='M4 5h8M4 8h8M4 11h5' stroke='white' stroke-width='1.4'/%3E%3C/svg%3E";

const PAGES = [
  ["Queues", ""],
  ["Tasks", "/tasks"],
  ["Schedules", "/schedules"],
  ["Workers", "/workers"],
  ["Approvals", "/approvals"],
];

type Props = Mounted & {
  title: string;
  role: Visitor["role"] | undefined;
  /** The outcome of the form that redirected here. */
  notice: string | undefined;
};

export const Layout: FC<PropsWithChildren<Props>> = ({ base, title, role, notice, children }) => (
  <>
    {raw("<!doctype html>")}
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>{title} · taskledger</title>
        <link rel="icon" href={ICON} />
        <link rel="stylesheet" href={`${base}/style.css`} />
        <script type="module" src={`${base}/script.js`} />
      </head>
      <body>
        <a class="skip" href="#main">
          Skip to content
        </a>
        <header>
          <a class="brand" href={base}>
            <img src={ICON} alt="" width="22" height="22" />
            taskledger
          </a>
          <nav>
            {PAGES.filter(([name]) => role !== "approver" || name === "Approvals").map(
              ([name, path]) => (
                <a href={base + path} aria-current={title === name ? "page" : undefined}>
                  {name}
                </a>
              ),
            )}
          </nav>
          {role && role !== "host" && (
            <form method="post" action={`${base}/sign-out`}>
              <button type="submit">Sign out</button>
            </form>
          )}
        </header>
        <p id="stale" class="problem" role="status" hidden>
          This page stopped updating at <time />: the server is not answering, so it may be out of
          date.
        </p>
        <main id="main">
          {notice && (
            <p id="notice" class="notice" role="status">
              {notice}
            </p>
          )}
          {children}
        </main>
      </body>
    </html>
  </>
);

export const Problem: FC<Mounted & { message: string }> = ({ base, message }) => (
  <section class="narrow">
    <h1>That did not work</h1>
    <p class="problem" role="alert">
      {message}
    </p>
    <a href={base}>Back to the console</a>
  </section>
);
