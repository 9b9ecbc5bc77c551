// When the database heard from each worker. A worker that falls silent may lose its tasks, and an
// undo need not wait for it, so the checker has to know.
import { LEASE_MS } from "./tools/_sizes.js";

/** A worker gives three signs of life in this time. */
export const SILENT = `interval '${LEASE_MS / 2} ms'`;

export const SIGNS = `
  create table chaos.signs (pid int, at timestamptz default now());

  create function chaos.pid_in(worker text) returns int language sql
  return substring(worker from '.*:(\\d+):')::int;

  -- The longest time between these two in which the process gave no sign.
  create function chaos.silence(process int, since timestamptz, until timestamptz) returns interval
  language sql stable return (
    select max(gap) from (
      select at - lag(at) over (order by at) as gap from (
        select at from chaos.signs where pid = process and at between since and until
        union all values (since), (until)
      ) as signs
    ) as gaps)`;

/** For the schema of this release. */
export const RECORD_SIGNS = `
  create function chaos.record_sign() returns trigger language plpgsql as $$
  begin
    insert into chaos.signs values (chaos.pid_in(new.id));
    return null;
  end $$;

  create trigger record_sign after insert or update of alive_until on taskledger.workers
  for each row execute function chaos.record_sign()`;

/** Keeps the end of each lease that lapses, which tells when it was last renewed. */
export const RECORD_LAPSES = `
  create table chaos.lapses (task_id uuid, lease_until timestamptz);
  create index on chaos.lapses (task_id);

  create function chaos.record_lapse() returns trigger language plpgsql as $$
  begin
    insert into chaos.lapses values (old.id, old.lease_until);
    return null;
  end $$;

  create trigger record_lapse after update of lapses on taskledger.tasks
  for each row when (new.lapses > old.lapses) execute function chaos.record_lapse()`;
