import type { FC } from "hono/jsx";
import type { ListedTask, Shortlist } from "../../operator/attention.js";
import type { Pause } from "../../operator/pauses.js";
import type { Minute } from "../../operator/queue-stats.js";
import type { Mounted } from "../layout.js";
import { Pauses } from "../pause.js";
import { Time } from "../time.js";
import { Chart } from "./chart.js";
import { Totals } from "./figures.js";
import { FirstFew } from "./shortlist.js";
import { ToolsTable } from "./tools-table.js";
import { NeedsAttention, type Problems } from "./trouble.js";

type Props = Mounted &
  Problems & {
    minutes: Minute[];
    countedAt: Date | undefined;
    pauses: Pause[];
    asking: Shortlist<ListedTask>;
    failed: Shortlist<ListedTask>;
  };

export const QueuesPage: FC<Props> = (props) => {
  const { base, queues, outcomes, minutes, countedAt, tools, pauses, asking, failed } = props;
  return (
    <div id="queues" data-live="5000">
      <div class="heading">
        <h1>Queues</h1>
        {countedAt && (
          <small class="muted">
            Counted at <Time at={countedAt} />
          </small>
        )}
      </div>
      <Totals {...{ base, queues, outcomes }} />
      <Pauses base={base} pauses={pauses.filter(({ kind }) => kind === "tool")} />
      <NeedsAttention {...props} />
      <ToolsTable {...{ base, queues, outcomes, tools }} />
      <section id="throughput">
        <h2>Throughput</h2>
        {minutes.length > 0 ? (
          <Chart minutes={minutes} />
        ) : (
          <p class="empty">
            Nothing has finished in the last hour. Start a task from an MCP client, or with{" "}
            <code>taskledger call TOOL</code>.
          </p>
        )}
      </section>
      <FirstFew
        base={base}
        title="Waiting for an answer"
        status="input_required"
        when="Asked"
        list={asking}
      />
      <FirstFew base={base} title="Latest failures" status="failed" when="Failed" list={failed} />
    </div>
  );
};
