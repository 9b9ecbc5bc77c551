// JSON as a person reads it.
import type { FC, PropsWithChildren } from "hono/jsx";
import { stringifyExact, WrittenNumber } from "../../exact-json.js";
import { fitText } from "../../text.js";

/** The characters of one payload that a page shows. The rest is a download. */
export const MOST_SHOWN = 20_000;
const MOST_DEPTH = 3;
const MOST_COLUMNS = 6;

const isNested = (value: unknown): value is object =>
  typeof value === "object" && value !== null && !(value instanceof WrittenNumber);

const isObject = (value: unknown): value is Record<string, unknown> =>
  isNested(value) && !Array.isArray(value);

/** Scrolls once it is about half a screen tall. `fromEnd` keeps its end in sight as it grows. */
export const Bounded: FC<PropsWithChildren<{ name: string; fromEnd?: boolean }>> = ({
  name,
  fromEnd,
  children,
}) => (
  // biome-ignore lint/a11y/useSemanticElements: a fieldset is for a form's controls
  <div class={fromEnd ? "bounded from-end" : "bounded"} role="group" aria-label={name} tabindex={0}>
    {children}
  </div>
);

export const Link: FC<{ uri: string; text: string }> = ({ uri, text }) =>
  /^https?:\/\/\S+$/i.test(uri) ? (
    <a href={uri} rel="noopener noreferrer nofollow">
      {text}
    </a>
  ) : (
    <span class="text">{text}</span>
  );

export const Data: FC<{ value: unknown; download: string }> = ({ value, download }) => {
  const json = stringifyExact(value);
  if (json.length <= MOST_SHOWN) return <Value value={value} depth={0} />;
  return <Text text={json} most={MOST_SHOWN / 10} download={download} />;
};

export const Text: FC<{ text: string; most: number; download: string }> = ({
  text,
  most,
  download,
}) => (
  <>
    {text.length > most && (
      <p>
        <a href={download}>Download all {text.length.toLocaleString("en")} characters</a>
      </p>
    )}
    <p class="text">{fitText(text, most)}</p>
  </>
);

export const RawJson: FC<{ value: unknown; download: string }> = ({ value, download }) => (
  <details>
    <summary>Raw JSON</summary>
    <Bounded name="Raw JSON">
      <pre>{fitText(stringifyExact(value, 2), MOST_SHOWN)}</pre>
    </Bounded>
    <a href={download}>Download the JSON</a>
  </details>
);

const Value: FC<{ value: unknown; depth: number }> = ({ value, depth }) => {
  if (typeof value === "string" && value !== "") return <Link uri={value} text={value} />;
  const entries = isNested(value) ? Object.entries(value) : [];
  if (entries.length === 0 || depth >= MOST_DEPTH) return <code>{stringifyExact(value)}</code>;
  const below = (item: unknown) => <Value value={item} depth={depth + 1} />;
  if (!Array.isArray(value)) {
    return (
      <dl class="data">
        {entries.map(([key, item]) => (
          <div class={isNested(item) ? "nested" : undefined}>
            <dt>{key}</dt>
            <dd>{below(item)}</dd>
          </div>
        ))}
      </dl>
    );
  }
  const columns = value.every(isObject) ? [...new Set(value.flatMap(Object.keys))] : [];
  if (columns.length === 0 || columns.length > MOST_COLUMNS) {
    return (
      <ul class="data">
        {value.map((item) => (
          <li>{below(item)}</li>
        ))}
      </ul>
    );
  }
  return (
    <div class="scrolls">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th>{column}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {value.map((row) => (
            <tr>
              {columns.map((column) => (
                <td>{Object.hasOwn(row, column) && below(row[column])}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
};
