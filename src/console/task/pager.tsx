import type { FC, PropsWithChildren } from "hono/jsx";
import { STRETCH, type Stretch } from "../../operator/past.js";
import { Bounded } from "./data.js";

/** A task's page, and where each of its long lists starts, by the list's name. */
export interface Place {
  url: string;
  starts: Record<string, number>;
}

const Pager: FC<{ place: Place; list: string; stretch: Stretch<unknown> }> = ({
  place: { url, starts },
  list,
  stretch: { rows, from, total },
}) => {
  if (rows.length >= total) return null;
  const to = from + rows.length;
  const others = Object.entries(starts).filter(([name]) => name !== list);
  const link = (text: string, start?: number) => {
    const query = start === undefined ? others : [...others, [list, start]];
    return <a href={`${url}?${query.map((pair) => pair.join("=")).join("&")}#${list}`}>{text}</a>;
  };
  return (
    <nav class="links" aria-label={`Pages of ${list}`}>
      <span class="muted">
        {(from + 1).toLocaleString("en")}–{to.toLocaleString("en")} of {total.toLocaleString("en")}
      </span>
      {from > 0 && [link("First", 0), link("Earlier", Math.max(0, from - STRETCH))]}
      {to < total && [link("Later", to), link("Latest")]}
    </nav>
  );
};

/** A list opens at its end, unless the reader has turned to another page of it. */
export const Paged: FC<
  PropsWithChildren<{ place: Place; list: string; title: string; stretch: Stretch<unknown> }>
> = ({ place, list, title, stretch, children }) =>
  stretch.total === 0 ? null : (
    <section id={list}>
      <h2>{title}</h2>
      <Pager place={place} list={list} stretch={stretch} />
      <Bounded name={title} fromEnd={place.starts[list] === undefined}>
        {children}
      </Bounded>
    </section>
  );
