// One field of a question: its control, and what that control sends back.
import type { FC } from "hono/jsx";
import { type Field, readField } from "./fields.js";

const INPUT_TYPES: Record<string, string> = {
  email: "email",
  uri: "url",
  date: "date",
  "date-time": "datetime-local",
};
/** Text that may be longer than this starts with several lines. */
const ONE_LINE = 200;
const BOOLEANS = [
  ["true", "Yes"],
  ["false", "No"],
];

/** The field's default, as its control would send it. */
export function defaultsOf(field: Field): string[] {
  return sentFor(field, field.default);
}

/** What the field's control would send for this value. */
export function sentFor(field: Field, value: unknown): string[] {
  const values = [value ?? []].flat().map(String);
  if (field.format !== "date-time") return values;
  return values.map((value) => new Date(value).toJSON()?.slice(0, 19) ?? "");
}

/** What "Leave blank" sends: a value that no choice has. */
function blankOf({ choices }: Field): string {
  return choices?.includes("") ? `${choices.join("")}-` : "";
}

export function valueIn(field: Field, sent: string[]): unknown {
  if (field.choices) return readField(field, sent[0] === blankOf(field) ? [] : sent);
  // Browsers send each line break as CRLF.
  const typed = (sent[0] ?? "").replaceAll("\r\n", "\n");
  // The picker knows no time zone, and leaves out seconds that are zero.
  const picked = field.format === "date-time" && /^([\d-]+T\d\d:\d\d)(:[\d.]+)?$/.exec(typed);
  return readField(field, [picked ? `${picked[1]}${picked[2] ?? ":00"}Z` : typed]);
}

function hintOf({ description, type, format, required, choices, min, max }: Field): string {
  const [least, most] = [min, max].map((bound) => bound?.toLocaleString("en", EVERY_DIGIT));
  const range =
    least && most ? `${least} to ${most}` : least ? `at least ${least}` : most && `at most ${most}`;
  const unit = type === "array" ? " choices" : type === "string" && !choices ? " characters" : "";
  const hints = [description, range && range + unit, format === "date-time" && "in UTC"];
  return [...hints, !required && "optional"].filter(Boolean).join(" · ");
}

const EVERY_DIGIT = { maximumSignificantDigits: 21 };

interface Props {
  field: Field;
  /** Unique on the page. */
  id: string;
  name: string;
  values: string[];
  problem: string | undefined;
  autofocus: boolean;
}

export const FieldInput: FC<Props> = ({ field, id, name, values, problem, autofocus }) => {
  const { label, type, format = "", required, min, max } = field;
  const shared = {
    name,
    autofocus,
    required: required && type !== "array",
    "aria-invalid": problem === undefined ? undefined : ("true" as const),
    "aria-describedby": `${id}-hint ${id}-problem`,
  };
  const notes = (
    <>
      <small id={`${id}-hint`} class="muted">
        {hintOf(field)}
      </small>
      <small id={`${id}-problem`} class="bad">
        {problem}
      </small>
    </>
  );

  const choices =
    type === "boolean"
      ? BOOLEANS
      : field.choices?.map((choice, index) => [choice, field.titles[index] ?? choice]);
  if (choices) {
    // A browser cannot untick a radio button. Left blank, a field with a default would get that.
    const canBeBlank = type !== "array" && !required && field.default === undefined;
    const blank = blankOf(field);
    const ticked = canBeBlank && values.length === 0 ? [blank] : values;
    return (
      <fieldset>
        <legend>{label}</legend>
        {[...choices, ...(canBeBlank ? [[blank, "Leave blank"]] : [])].map(([value = "", text]) => (
          <label>
            <input
              {...shared}
              type={type === "array" ? "checkbox" : "radio"}
              value={value}
              checked={ticked.includes(value)}
            />
            {text}
          </label>
        ))}
        {notes}
      </fieldset>
    );
  }

  const [value = ""] = values;
  const long = Math.max(max ?? 0, min ?? 0, value.length) > ONE_LINE;
  // Lengths are left to the server: with maxlength, a browser silently cuts what is pasted.
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {type !== "string" ? (
        <input {...shared} {...{ id, value, min, max }} type="number" step="any" />
      ) : !format ? (
        // An input would turn pasted line breaks into spaces. With `data-line`, Enter submits the
        // form, as in an input. HTML drops a textarea's first line break, so add one to protect the
        // value's own.
        <textarea {...shared} id={id} rows={long ? 5 : 1} data-line={long ? undefined : ""}>
          {`\n${value}`}
        </textarea>
      ) : (
        <input
          {...shared}
          {...{ id, value }}
          type={INPUT_TYPES[format] ?? "text"}
          step={format === "date-time" ? "any" : undefined}
        />
      )}
      {notes}
    </div>
  );
};
