// Tabs and line breaks are left out: they are harmless in a block of text.
const CONTROLS = /[^\P{Cc}\t\n]|[\u202a-\u202e\u2066-\u2069]/gu;

/** Makes untrusted text safe for a terminal: it cannot move the cursor or change colours. */
export function printable(text: string): string {
  return text.replaceAll("\r\n", "\n").replace(CONTROLS, "\ufffd");
}

/** Like `printable`, and also removes line breaks. */
export function oneLine(text: string): string {
  return printable(text.replace(/[\t\r\n]\s*/g, " "));
}

/** JSON itself escapes only the first 32 control characters. */
export function printableJson(json: string): string {
  const escaped = (control: string): string =>
    `\\u${control.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return json.replace(CONTROLS, escaped);
}

/** Columns as wide as their widest cell. */
export function table(rows: string[][]): string {
  const cells = rows.map((row) => row.map(oneLine));
  const width = (column: number): number =>
    Math.max(...cells.map((row) => row[column]?.length ?? 0));
  const widths = cells[0]?.map((_, column) => width(column)) ?? [];
  return cells
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column] ?? 0))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}
