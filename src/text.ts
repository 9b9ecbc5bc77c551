import { z } from "zod";

/** Makes any string fit a text column, which takes neither U+0000 nor half an emoji. */
export function fitText(text: string, maxLength: number): string {
  const cut = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return cut.toWellFormed().replaceAll("\0", "\ufffd");
}

/** A name. Bad characters are refused here, since replacing them would make it another name. */
export const identifier = z
  .string()
  .min(1)
  .max(255)
  .regex(/^[^\p{Cc}\p{Cs}]*$/u, "must not contain control characters");

/** What OAuth allows in a scope, which also makes it safe inside a quoted header value. */
export const scope = identifier.regex(
  /^[\x21\x23-\x5b\x5d-\x7e]+$/,
  "a scope is printable ASCII without spaces, quotes or backslashes",
);

/** In the pattern, `*` stands for any text. */
export function matches(pattern: string, name: string): boolean {
  const parts = pattern.split("*").map((part) => part.replace(/[^\w]/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`, "s").test(name);
}
