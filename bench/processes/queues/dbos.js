import { DBOS } from "@dbos-inc/dbos-sdk";

export async function open(systemDatabaseUrl) {
  let run;
  const noop = DBOS.registerWorkflow(async (args) => run(args), { name: "noop" });
  DBOS.setConfig({ name: "bench", systemDatabaseUrl, logLevel: "error" });
  await DBOS.launch();
  return {
    // Nothing is taken from a queue until it is registered.
    submitMany: (all) =>
      Promise.all(all.map((args) => DBOS.startWorkflow(noop, { queueName: "bench" })(args))),
    work(settings, handler) {
      run = handler;
      return DBOS.registerQueue("bench", settings);
    },
    hasUnfinished: async () =>
      (await DBOS.listQueuedWorkflows({ limit: 1, loadInput: false })).length > 0,
  };
}
