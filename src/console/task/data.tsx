// JSON as a person reads it.
import type { FC } from "hono/jsx";
import { fitText } from "../../text.js";

/** The characters of one payload that a page shows. The rest is a download. */
export const MOST_SHOWN = 20_000;
const MOST_DEPTH = 3;
const MOST_COLUMNS = 6;

const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const Link: FC<{ uri: string; text: string }> = ({ uri, text }) =>
  /^https?:\/\/\S+$/i.test(uri) ? (
    <a href={uri} rel="noopener noreferrer nofollow">
      {text}
    </a>
  ) : (
    <span class="text">{text}</span>
  );

export const Data: FC<{ value: unknown; download: string }> = ({ value, download }) => {
  const json = JSON.stringify(value);
  if (json.length <= MOST_SHOWN) return <Value value={value} depth={0} />;
  return <Text text={json} most={MOST_SHOWN / 10} download={download} />;
};

export const Text: FC<{ text: string; most: number; download: string }> = ({
  text,
  most,
  download,
}) => (
  <>
    <p class="text">{fitText(text, most)}</p>
    {text.length > most && (
      <p>
        <a href={download}>Download all {text.length.toLocaleString("en")} characters</a>
      </p>
    )}
  </>
);

export const RawJson: FC<{ value: unknown; download: string }> = ({ value, download }) => (
  <details>
    <summary>Raw JSON</summary>
    <pre>{fitText(JSON.stringify(value, null, 2), MOST_SHOWN)}</pre>
    <a href={download}>Download the JSON</a>
  </details>
);

const Value: FC<{ value: unknown; depth: number }> = ({ value, depth }) => {
  if (typeof value === "string" && value !== "") return <Link uri={value} text={value} />;
  const entries = Object.entries(Object(value));
  if (entries.length === 0 || depth >= MOST_DEPTH) return <code>{JSON.stringify(value)}</code>;
  const below = (item: unknown) => <Value value={item} depth={depth + 1} />;
  if (!Array.isArray(value)) {
    return (
      <dl class="data">
        {entries.map(([key, item]) => (
          <div class={typeof item === "object" && item !== null ? "nested" : undefined}>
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
