import type { FC } from "hono/jsx";
import { type FileKey, OUTPUT } from "../../files/names.js";
import type { FileSummary } from "../../files/store.js";
import { countOf } from "../../operator/count.js";
import type { Stretch } from "../../operator/past.js";
import type { Mounted } from "../layout.js";
import { Bounded } from "./data.js";
import { Paged, type Place } from "./pager.js";

export const OUTPUT_SHOWN = 4096;

export interface OutputTail {
  text: string;
  skipped: number;
}

export function fileUrl(base: string, { taskId, name }: FileKey): string {
  return `${base}/tasks/${encodeURIComponent(taskId)}/files/${encodeURIComponent(name)}`;
}

export const Output: FC<Mounted & { taskId: string; tail: OutputTail }> = ({
  base,
  taskId,
  tail: { text, skipped },
}) => (
  <section id="output" class="content">
    <h2>Output</h2>
    {skipped > 0 && (
      <p class="muted">
        {countOf(skipped, "byte")} come before this.{" "}
        <a href={fileUrl(base, { taskId, name: OUTPUT })}>Open all of it</a>
      </p>
    )}
    <Bounded name="Output" fromEnd>
      <p class="text">{text}</p>
    </Bounded>
  </section>
);

export const Files: FC<
  Mounted & { taskId: string; place: Place; stretch: Stretch<FileSummary> }
> = ({ base, taskId, place, stretch }) => (
  <Paged place={place} list="files" title="Files" stretch={stretch}>
    <div>
      {stretch.rows.map(({ name, mimeType, size, whole }) => (
        <div id={`file-${encodeURIComponent(name)}`}>
          {whole || name === OUTPUT ? <a href={fileUrl(base, { taskId, name })}>{name}</a> : name}{" "}
          <small class="muted">
            {mimeType} · {countOf(size, "byte")} {!whole && "so far"}
          </small>
        </div>
      ))}
    </div>
  </Paged>
);
