import { DrizzleDataSource } from "@dbos-inc/drizzle-datasource";
import { integer, pgTable } from "drizzle-orm/pg-core";

const rows = pgTable("rows", { n: integer("n") });

export async function open(systemDatabaseUrl, { steps = 0, transactions = 0 }) {
  // The Drizzle data source works with DBOS 4 only.
  const { DBOS } = await import(transactions > 0 ? "@dbos-inc/dbos-sdk" : "dbos-5");
  const connection = { connectionString: systemDatabaseUrl };
  const source = transactions > 0 && new DrizzleDataSource("app", connection);
  const insert = async (n) => void (await source.client.insert(rows).values({ n }));
  let run;
  let began;

  async function stores(args) {
    began?.();
    for (let n = 0; n < steps; n++) await DBOS.runStep(async () => n, { name: `step-${n}` });
    for (let n = 0; n < transactions; n++)
      await source.runTransaction(() => insert(n), { name: `insert-${n}` });
    return run(args);
  }
  const noop = DBOS.registerWorkflow(stores, { name: "noop" });
  // Children that are not queued start at once, which is the fastest way.
  async function fanOut(count) {
    const children = [];
    for (let n = 0; n < count; n++) children.push(await DBOS.startWorkflow(noop)({ n }));
    for (const child of children) await child.getResult();
  }
  const map = DBOS.registerWorkflow(fanOut, { name: "map" });
  async function oneByOne(count) {
    for (let n = 0; n < count; n++) await noop({ n });
  }
  const chain = DBOS.registerWorkflow(oneByOne, { name: "chain" });

  DBOS.setConfig({ name: "bench", systemDatabaseUrl, logLevel: "error" });
  if (source) await DrizzleDataSource.initializeDBOSSchema(connection);
  await DBOS.launch();
  return {
    // Nothing is taken from a queue until it is registered.
    submitMany: (all) =>
      Promise.all(all.map((args) => DBOS.startWorkflow(noop, { queueName: "bench" })(args))),
    work(settings, ...handlers) {
      [run, began] = handlers;
      return DBOS.registerQueue("bench", settings);
    },
    run: (tool, count) => (tool === "map" ? map : chain)(count),
    hasUnfinished: async () =>
      (await DBOS.listQueuedWorkflows({ limit: 1, loadInput: false })).length > 0,
  };
}
