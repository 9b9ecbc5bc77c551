import { PgBoss } from "pg-boss";

export async function open(url) {
  const boss = await new PgBoss(url).start();
  await boss.createQueue("noop");
  return {
    submitMany: (all) =>
      boss.insert(
        "noop",
        all.map((data) => ({ data })),
      ),
    work: (settings, handler) =>
      boss.work("noop", settings, async (jobs) => {
        for (const { data } of jobs) handler(data);
      }),
    hasUnfinished: async () =>
      (await boss.getDb().executeSql("select 1 from pgboss.job where state < 'completed' limit 1"))
        .rows.length > 0,
  };
}
