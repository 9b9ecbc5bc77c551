import { LedgerError, messageOf } from "../errors.js";

/** A message as a person typed it: JSON, or else plain text. */
export function readMessage(typed: string): unknown {
  try {
    return JSON.parse(typed.trim());
  } catch (error) {
    if (!/^\s*[{[]/.test(typed)) return typed;
    throw new LedgerError(
      "invalid",
      `The message starts like JSON, but is not: ${messageOf(error)}. To send it as text, put it in double quotes.`,
    );
  }
}
