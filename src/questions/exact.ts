// A call's arguments for an approver to read. Two different values never give the same text.

/** What shows as nothing or as a space, or reorders text. Space, tab and line feed are left out. */
export const HIDDEN = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu;
/** Matches the marks that stand for other characters. A value's own ⇥, ␣, ↵ and ⟨ are escaped. */
export const MARKS = /(⟨U\+[0-9A-F]+⟩|[⇥␣↵]+)/u;
export const LEGEND =
  "⇥ is a tab, ␣ a space, ↵ a line break, and ⟨U+…⟩ the character of that code.";

const SHORT = { characters: 300, lines: 6 };
const SUMMARY = { value: 60, whole: 200 };

export interface Argument {
  name: string;
  text: string;
  /** The text is shown on lines of its own, not as a literal such as "9999" or 9999. */
  isBlock: boolean;
  /** Such as "text, 800 lines". */
  size: string;
}

export function isLong(text: string): boolean {
  return text.length > SHORT.characters || text.split("\n").length > SHORT.lines;
}

/** Short ones come first, and otherwise they keep their order. */
export function argumentsOf(args: unknown): Argument[] {
  const rank = ({ text, isBlock }: Argument): number => (isLong(text) ? 2 : Number(isBlock));
  return partsOf(args)
    .map(([name, value]) => ({ name, ...describe(value) }))
    .sort((a, b) => rank(a) - rank(b));
}

function describe(value: unknown): Omit<Argument, "name"> {
  if (typeof value === "string") {
    const isBlock = hasLines(value);
    const text = isBlock ? blockOf(value) : literalOf(value);
    const lines = count(text.split("\n").length, "line");
    return {
      text,
      isBlock,
      size: `text, ${isBlock ? lines : count([...value].length, "character")}`,
    };
  }
  if (partsOf(value).length === 0) return { text: literalOf(value), isBlock: false, size: "" };
  const size = Array.isArray(value)
    ? `list, ${count(value.length, "item")}`
    : `object, ${count(Object.keys(Object(value)).length, "field")}`;
  return { text: outlineOf(value, ""), isBlock: true, size };
}

/** The items of a list or the fields of an object, each with its name. */
function partsOf(value: unknown): [string, unknown][] {
  if (Array.isArray(value)) return value.map((item, index) => [`[${index}]`, item]);
  if (typeof value !== "object" || value === null) return [];
  return Object.entries(value).map(([key, each]) => [
    // The quotes in a key are escaped, or it could pass for a key and a value.
    /^[A-Za-z_][\w-]*$/.test(key) ? key : literalOf(key.replace(/["\\]/g, "\\$&")),
    each,
  ]);
}

function outlineOf(value: unknown, indent: string): string {
  const lines = partsOf(value).map(([name, each]) => {
    const inner = `${indent}  `;
    const below = hasLines(each) ? quoted(blockOf(each), inner) : outlineOf(each, inner);
    return `${indent}${name}:${below ? `\n${below}` : ` ${literalOf(each)}`}`;
  });
  return lines.join("\n");
}

/** With a bar before each line, so that no line can pass for another argument. */
export function quoted(block: string, indent: string): string {
  return block.replace(/^/gm, `${indent}│ `);
}

/** One line that tells these arguments from others. It leaves out what `other` has too. */
export function summaryOf(args: unknown, other?: unknown): string {
  const common = new Set(leavesOf(other, ""));
  const all = leavesOf(args, "");
  const own = all.filter((part) => !common.has(part));
  const parts = (own.length > 0 ? own : all).sort(
    (a, b) => Number(a.length > SUMMARY.value) - Number(b.length > SUMMARY.value),
  );
  const shown: string[] = [];
  for (const part of parts) {
    if (shown.join(", ").length > SUMMARY.whole - SUMMARY.value) return `${shown.join(", ")}, …`;
    // Paths and URLs differ at their ends.
    const half = SUMMARY.value / 2;
    const cut = part.length > SUMMARY.value ? `${part.slice(0, half)}…${part.slice(-half)}` : part;
    shown.push(cut.toWellFormed());
  }
  return shown.join(", ");
}

/** Each leaf value, labelled with the end of its path, such as `edits[0].text`. */
function leavesOf(value: unknown, path: string): string[] {
  const parts = partsOf(value);
  if (parts.length === 0) return path ? [`${path}: ${literalOf(value)}`] : [];
  const dot = path && !Array.isArray(value) ? "." : "";
  return parts.flatMap(([name, each]) => leavesOf(each, (path + dot + name).slice(-SUMMARY.value)));
}

function hasLines(value: unknown): value is string {
  return typeof value === "string" && /[^\n]\n+[^\n]/.test(value);
}

function literalOf(value: unknown): string {
  if (typeof value !== "string") return JSON.stringify(value);
  const text = marked(value).replaceAll("\n", "↵");
  // A run of spaces is hard to count, and one at either end is easily missed.
  return `"${text.replace(/ +/g, (run, at) => (run.length > 1 || at === 0 || at === text.length - 1 ? "␣".repeat(run.length) : run))}"`;
}

function blockOf(value: string): string {
  const lines = marked(value)
    .split("\n")
    .map((line) => line.trimEnd().padEnd(line.length, "␣"));
  // Empty lines at either end would not be seen.
  const first = lines.findIndex(Boolean);
  const end = lines.findLastIndex(Boolean) + 1;
  return "↵".repeat(first) + lines.slice(first, end).join("\n") + "↵".repeat(lines.length - end);
}

export function spelt(character: string): string {
  return `⟨U+${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}⟩`;
}

function marked(text: string): string {
  return text
    .replace(/[⇥␣↵⟨]/g, spelt)
    .replace(HIDDEN, spelt)
    .replaceAll("\t", "⇥");
}

function count(number: number, unit: string): string {
  return `${number.toLocaleString("en")} ${unit}${number === 1 ? "" : "s"}`;
}
