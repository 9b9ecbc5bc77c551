// `show --list`: a page of one of a task's lists.
import { stringifyExact } from "../exact-json.js";
import { countOf, statusInWords } from "../operator/count.js";
import type { ListName } from "../operator/lists.js";
import { fitText } from "../text.js";
import type { Remote, RemoteFlags, RemoteTask } from "./remote.js";
import { oneLine, printable, table } from "./terminal.js";

const VALUE_SHOWN = 200;

export interface ListFlags extends RemoteFlags {
  list?: ListName;
  limit?: string;
  cursor?: string;
}

function textOf(kind: string, value: unknown): string | undefined {
  const error = kind === "failure" ? Object(value).error?.message : undefined;
  return error ?? (value === null ? undefined : stringifyExact(value));
}

function inWords(event: string, isError: boolean): string {
  return event === "completed" ? statusInWords({ status: event, isError }) : event;
}

/** `isError` is the task's. */
export const LINES: { [Name in ListName]: (rows: RemoteTask[Name], isError: boolean) => string[] } =
  {
    steps: (steps) => [
      table(
        steps.map(({ createdAt, kind, name, state, message, value, blamed, nextCalls }) => [
          createdAt,
          name,
          ...(kind === "failure"
            ? ["step", "failed"]
            : [kind, kind === "children" && (blamed || nextCalls) ? "a child failed" : state]),
          fitText(textOf(kind, value) ?? (state === "waiting" ? message : null) ?? "", VALUE_SHOWN),
        ]),
      ),
    ],
    history: (events, isError) => events.map((event) => eventLine(event, isError)),
    attempts: (attempts, isError) => [
      table(
        attempts.map(({ attempt, startedAt, ending, message }) => [
          startedAt,
          `attempt ${attempt}`,
          inWords(ending ?? "under way", isError),
          message ?? "",
        ]),
      ),
    ],
    logs: (lines) => lines.flatMap(logLines),
    files: (files) => [
      table(
        files.map(({ name, mimeType, size, whole }) => [
          name,
          mimeType,
          `${countOf(size, "byte")}${whole ? "" : " so far"}`,
        ]),
      ),
    ],
  };

export async function showList<Name extends ListName>(
  remote: Remote,
  path: string,
  list: Name,
  { limit, cursor, json }: ListFlags,
): Promise<void> {
  const query = new URLSearchParams({ ...(limit && { limit }), ...(cursor && { cursor }) });
  const page = await remote.api<RemoteTask & { total: number; nextCursor?: string }>(
    `${path}/${list}?${query}`,
  );
  const hasEnding = !json && (list === "history" || list === "attempts");
  const isError = hasEnding && (await remote.api<RemoteTask>(`${path}?limit=1`)).isError;
  const lines = page[list].length > 0 ? LINES[list](page[list], isError) : ["There are none."];
  remote.print(page, lines.join("\n"));
  if (page.nextCursor && !json)
    console.error(
      `There are ${page.total.toLocaleString("en")}. For more: --cursor ${page.nextCursor}`,
    );
}

function logLines(line: RemoteTask["logs"][number]): string[] {
  const { at, level, message, fields, attempt, step, stack } = line;
  const said = fields ? `${message} ${stringifyExact(fields)}` : message;
  const where = step === null ? `attempt ${attempt}` : `attempt ${attempt}, step ${step}`;
  const frames = stack ? printable(stack).split("\n") : [];
  return [
    oneLine(`${at}  ${level.padEnd(14)}  ${said}  (${where})`),
    ...frames.map((frame) => `    ${frame}`),
  ];
}

function eventLine(
  { at, event, attempt, actor, message }: RemoteTask["history"][number],
  isError: boolean,
): string {
  const who = attempt ? `attempt ${attempt}, ${actor}` : actor;
  return oneLine(
    `${at}  ${inWords(event, isError).padEnd(14)}  ${message ? `${message}  ` : ""}(${who})`,
  );
}
