// What a task's page and `show` both say.
import type { TreeNode } from "../children/tree.js";
import { byStatus, countOf } from "./count.js";
import type { NamedCall } from "./standing.js";

const NAMES_SHOWN = 5;

/** `the step "a"`, `the steps "a" and "b" and a child of "c"`. */
export function describeCalls(calls: NamedCall[], children = "a child of"): string {
  const and = new Intl.ListFormat("en-GB");
  const named = (kinds: (kind: string) => boolean, one: string, many = `${one}s`): string[] => {
    const names = calls.filter(({ kind }) => kinds(kind)).map(({ name }) => `"${name}"`);
    const more = names.splice(NAMES_SHOWN).length;
    if (more > 0) names.push(`${more.toLocaleString("en")} more`);
    return names.length === 0 ? [] : [`${names.length === 1 ? one : many} ${and.format(names)}`];
  };
  return and.format([
    ...named((kind) => kind === "step", "the step"),
    ...named((kind) => kind === "children", children, children),
    ...named((kind) => kind !== "step" && kind !== "children", "the wait"),
  ]);
}

/** The failures and error results below a task, each with the filter that lists them. */
export function troubleBelow({
  id,
  below: { failed, errorResults, countedAll },
}: Pick<TreeNode, "id" | "below">): { text: string; filter: Record<string, string> }[] {
  const more = countedAll ? "" : "at least ";
  const found = [];
  if (failed > 0) {
    const text = `${more}${failed.toLocaleString("en")} failed`;
    found.push({ text, filter: { root: id, status: "failed" } as Record<string, string> });
  }
  if (errorResults > 0) {
    const text = more + countOf(errorResults, "error result");
    found.push({ text, filter: { root: id, status: "completed", isError: "true" } });
  }
  return found;
}

/** A task's own children, with the error results apart from those that succeeded. */
export function childrenByOutcome({
  id,
  counts,
  errorResults,
}: Pick<TreeNode, "id" | "counts" | "errorResults">): {
  text: string;
  tone: string;
  filter: Record<string, string>;
}[] {
  const completed = (counts.completed ?? 0) - errorResults;
  const outcomes = byStatus({ ...counts, completed }).map(([status, text]) => ({
    text,
    tone: status,
    filter: { parent: id, status, ...(status === "completed" && { isError: "false" }) },
  }));
  if (errorResults === 0) return outcomes;
  const filter = { parent: id, status: "completed", isError: "true" };
  return [...outcomes, { text: countOf(errorResults, "error result"), tone: "failed", filter }];
}
