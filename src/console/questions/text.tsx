// What a question asks about: the rest of its message, and a call's arguments.
import type { FC, PropsWithChildren } from "hono/jsx";
import { countOf } from "../../operator/count.js";
import { argumentsOf, isLong, LEGEND, MARKS } from "../../questions/exact.js";
import { isLongRest } from "../../questions/heading.js";

interface Folds {
  /** Unique on the page. */
  id: string;
  isRefresh: boolean;
}

export const Message: FC<Folds & { text: string }> = ({ text, id, isRefresh }) => {
  if (text.trim() === "") return null;
  const shown = <p class="text">{text}</p>;
  if (!isLongRest(text)) return shown;
  const lines = text.split("\n").length;
  const size = lines > 1 ? countOf(lines, "line") : countOf(text.length, "character");
  return (
    <Fold id={`message-${id}`} isRefresh={isRefresh} label={`Read the rest (${size})`}>
      {shown}
    </Fold>
  );
};

export const Arguments: FC<Folds & { value: unknown }> = ({ value, id, isRefresh }) => {
  if (value === undefined) return null;
  const args = argumentsOf(value);
  if (args.length === 0) return <p class="muted">The call has no arguments.</p>;
  return (
    <div>
      <dl class="arguments">
        {args.map(({ name, text, isBlock, size }, index) => (
          <div class={isBlock || isLong(text) ? "block" : undefined}>
            <dt>
              <Marked text={name} />
            </dt>
            <dd>
              {isLong(text) ? (
                <Fold id={`argument${index}-${id}`} isRefresh={isRefresh} label={`Show ${size}`}>
                  <Exact text={text} />
                </Fold>
              ) : (
                <>
                  {isBlock && <small class="muted">{size}</small>}
                  <Exact text={text} />
                </>
              )}
            </dd>
          </div>
        ))}
      </dl>
      {args.some(({ name, text }) => MARKS.test(name + text)) && (
        <small class="muted">{LEGEND}</small>
      )}
    </div>
  );
};

/** A refresh leaves the text out, and the script fetches it when the fold is opened. */
const Fold: FC<PropsWithChildren<Folds & { label: string }>> = ({
  id,
  isRefresh,
  label,
  children,
}) => (
  <details class="fold">
    <summary>{label}</summary>
    <div id={id} tabindex={0} class={isRefresh ? "late unsent" : undefined}>
      {!isRefresh && children}
    </div>
  </details>
);

const Exact: FC<{ text: string }> = ({ text }) => (
  <pre>
    <Marked text={text} />
  </pre>
);

const Marked: FC<{ text: string }> = ({ text }) => (
  <>{text.split(MARKS).map((part, index) => (index % 2 === 1 ? <mark>{part}</mark> : part))}</>
);
