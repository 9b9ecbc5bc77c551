create or replace function taskledger._refund_rates(task_id uuid) returns void
language plpgsql as $$
declare
  refund record;
begin
  for refund in
    select l.id as limit_id, taskledger._bucket(
        l.id, taskledger._key_by(l.by, t.owner, taskledger._limit_key(p.limits, t.arguments))) as id,
      taskledger._ms(sum(l."perMs" / l.rate)) as cost
    from taskledger.tasks t
    cross join lateral (
      select taskledger._limits_of(p) as limits from taskledger.tools p where p.name = t.tool offset 0
    ) as p
    cross join jsonb_to_recordset(p.limits) as l (id text, by text, rate float8, "perMs" float8)
    where t.id = task_id and l.rate is not null
    group by 1, 2 order by 1
  loop
    -- A claim that has seen no room may be about to set the next task aside.
    perform pg_advisory_xact_lock(taskledger._limit_lock(refund.limit_id));
    update taskledger.rate_buckets b set next_at = b.next_at - refund.cost where b.id = refund.id;
    perform taskledger._release_held(array[refund.id]);
    perform taskledger._hint('queued');
  end loop;
end $$;

comment on function taskledger._refund_rates is
  'Internal: takes back what a claim counted against its rates, for a run that sends nothing.';
