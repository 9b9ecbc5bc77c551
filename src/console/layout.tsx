import { raw } from "hono/html";
import type { FC, PropsWithChildren } from "hono/jsx";

/** The console, or the owner's pages. Each is served under its name. */
export type Area = "console" | "tasks";

/** Where the console is mounted. Every link starts with it. */
export interface Mounted {
  base: string;
}

const ICON =
  "data:image/svg+xml,%3Csvg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 16 16'%3E%3Crect width='16' height='16' rx='4' fill='%233b5bdb'/%3E%3Cpath d='M4 5h8M4 8h8M4 11h5' stroke='white' stroke-width='1.4'/%3E%3C/svg%3E";

/** The outcome of the form that redirected here. */
export interface Notice {
  kind: "notice" | "problem";
  text: string;
}

type Props = Mounted & {
  area: Area;
  title: string;
  owner: string | undefined;
  signedIn: boolean | undefined;
  /** The pages that this person may open, as names and paths. */
  pages: string[][];
  notice: Notice | undefined;
  /** A click led here, so the page briefly ignores clicks, in case it was a double click. */
  wasPressed: boolean;
};

export const Layout: FC<PropsWithChildren<Props>> = ({
  area,
  base,
  title,
  owner,
  signedIn,
  pages,
  notice,
  wasPressed,
  children,
}) => (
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
      <body class={`in-${area}`} data-owner={owner} data-shield={wasPressed ? "" : undefined}>
        <a class="skip" href="#main">
          Skip to content
        </a>
        <header>
          <a class="brand" href={pages[0] && base + pages[0][1]}>
            <img src={ICON} alt="" width="22" height="22" />
            taskledger
          </a>
          <nav>
            {pages.map(([name, path]) => (
              <a href={base + path} aria-current={title === name ? "page" : undefined}>
                {name}
              </a>
            ))}
          </nav>
          {signedIn && (
            <form method="post" action={`${base}/sign-out`}>
              <button type="submit">Sign out</button>
            </form>
          )}
        </header>
        <main id="main">
          {notice && (
            <p
              id="notice"
              class={notice.kind}
              role={notice.kind === "problem" ? "alert" : "status"}
            >
              {notice.text}
            </p>
          )}
          {children}
        </main>
        <Bar base={base} />
      </body>
    </html>
  </>
);

/** The script shows it on a live page. */
const Bar: FC<Mounted> = ({ base }) => (
  <footer id="bar" hidden>
    <p id="stale" class="bad" role="status" hidden>
      This page stopped updating at <time id="stale-since" />: the server is not answering.
    </p>
    <p id="ended" class="bad" role="alert" hidden>
      Your sign-in has ended.{" "}
      <a href={`${base}/sign-in`} target="_blank" rel="noopener">
        Sign in again in a new tab
      </a>
      . What you typed stays here.
    </p>
    <p id="removed" class="bad" role="alert" hidden>
      This task has expired or was removed.
    </p>
    <button type="button" id="below" class="small primary" hidden>
      Go to the new question
    </button>
    <p id="live">Live</p>
    <button type="button" id="held" class="small primary" hidden />
  </footer>
);

export const Problem: FC<{ message: string; back: string | undefined }> = ({ message, back }) => (
  <section class="narrow">
    <h1>That did not work</h1>
    <p class="problem" role="alert">
      {message}
    </p>
    {back && <a href={back}>Go back</a>}
  </section>
);
