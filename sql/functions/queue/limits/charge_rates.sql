create or replace function taskledger._charge_rates(picked tid[]) returns void
language plpgsql as $$
declare
  charge record;
begin
  for charge in
    select taskledger._bucket(l.id, coalesce(
        taskledger._key_by(l.by, t.owner, t.limit_key),
        taskledger._key_by(l.by, t.owner, taskledger._limit_key(p.limits, t.arguments)))) as id,
      taskledger._ms(sum(l."perMs" / l.rate)) as cost
    from taskledger.tasks t
    cross join lateral (
      select taskledger._limits_of(p) as limits from taskledger.tools p where p.name = t.tool offset 0
    ) as p
    cross join jsonb_to_recordset(p.limits) as l (id text, by text, rate float8, "perMs" float8)
    where t.ctid = any (picked) and l.rate is not null
    group by 1
  loop
    insert into taskledger.rate_buckets as b (id, next_at)
    values (charge.id, clock_timestamp() + charge.cost)
    on conflict (id) do update set next_at = greatest(b.next_at, clock_timestamp()) + charge.cost;
  end loop;
end $$;

comment on function taskledger._charge_rates is
  'Internal: counts the starts of claimed tasks against their rates.';
