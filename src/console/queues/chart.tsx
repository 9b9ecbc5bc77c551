import type { FC } from "hono/jsx";
import type { Minute } from "../../operator/queue-stats.js";

const HEIGHT = 100;
const SLOT = 10;

/** A bar for each minute of the last hour and one for this minute, with the failures at its foot. */
export const Chart: FC<{ minutes: Minute[] }> = ({ minutes }) => {
  const peak = Math.max(1, ...minutes.map(({ succeeded, failed }) => succeeded + failed));
  // One failure among thousands must still show.
  const heightOf = (count: number): number => count && Math.max(2, (count / peak) * HEIGHT);
  return (
    <figure>
      <svg
        viewBox={`0 0 ${61 * SLOT} ${HEIGHT}`}
        preserveAspectRatio="none"
        role="img"
        aria-label={`Tasks finished each minute of the last hour, ${peak} at most`}
      >
        {minutes.map(({ minutesAgo, succeeded, failed }) => {
          const bar = (kind: string, height: number) => (
            <rect
              class={kind}
              x={(60 - minutesAgo) * SLOT + 1}
              y={HEIGHT - height}
              width={SLOT - 2}
              height={height}
            />
          );
          return (
            <g>
              <title>{`${minutesAgo} min ago: ${succeeded} succeeded, ${failed} failed`}</title>
              {bar("completed", heightOf(succeeded + failed))}
              {bar("failed", heightOf(failed))}
            </g>
          );
        })}
      </svg>
      <figcaption>
        <span>An hour ago</span>
        <span>
          <i class="key completed" /> succeeded <i class="key failed" /> failed or error result ·
          peak {peak.toLocaleString("en")} a minute
        </span>
        <span>Now</span>
      </figcaption>
    </figure>
  );
};
