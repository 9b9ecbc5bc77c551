// The application's own job table, which the tool and the worker share.
import postgres from "postgres";

const url = process.env.DATABASE_URL;
if (!url) throw new Error("Set DATABASE_URL: this example's two processes share a Postgres.");

export const sql = postgres(url, { onnotice: () => {} });

await sql.begin(async (tx) => {
  // Both processes start at once.
  await tx`select pg_advisory_xact_lock(hashtext('example_jobs'))`;
  await tx`create table if not exists example_jobs (task_id uuid primary key, up_to integer not null)`;
});
