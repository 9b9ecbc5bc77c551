import { Logger, makeWorkerUtils, run } from "graphile-worker";

export async function open(connectionString) {
  const logger = new Logger(() => () => {});
  const utils = await makeWorkerUtils({ connectionString, logger });
  await utils.migrate();
  return {
    submit: (payload) => utils.addJob("noop", payload),
    submitMany: (all) => utils.addJobs(all.map((payload) => ({ identifier: "noop", payload }))),
    work: ({ timed: _, ...worker }, noop) =>
      run({
        connectionString,
        logger,
        noHandleSignals: true,
        taskList: { noop },
        preset: { worker },
      }),
    hasUnfinished: () =>
      utils.withPgClient(
        async (client) =>
          (await client.query("select 1 from graphile_worker.jobs limit 1")).rowCount > 0,
      ),
  };
}
