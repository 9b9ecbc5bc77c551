create or replace function taskledger._set_paused(
  tool text, schedule text, wanted boolean, out kind text, out changed boolean
)
language plpgsql as $$
declare
  target text := coalesce(tool, schedule);
  runs_on_worker boolean;
begin
  if num_nonnulls(tool, schedule) <> 1 then
    raise exception 'Name one tool or one schedule' using errcode = 'TL400';
  end if;
  -- Tasks can be submitted before any process has declared their tool.
  insert into taskledger.tools (name, runs_on_worker)
  select t.tool, true from taskledger.tasks t
  where wanted and t.tool = _set_paused.tool and t.queued_at is not null and not t.suspect
    and t.held_for is null
  limit 1
  on conflict do nothing;

  select p.runs_on_worker or p.paused into runs_on_worker from taskledger.tools p where p.name = tool;
  if runs_on_worker then
    kind := 'tool';
    update taskledger.tools p set paused = wanted where p.name = target and p.paused <> wanted;
    changed := found;
    perform taskledger._hint('queued');
  elsif exists (select from taskledger.schedules s where s.name = target) then
    kind := 'schedule';
    update taskledger.schedules s set paused = wanted where s.name = target and s.paused <> wanted;
    changed := found;
  elsif not runs_on_worker then
    raise exception 'No worker runs the tool %, so it cannot be paused', to_json(target)
      using errcode = 'TL409';
  else
    raise exception 'There is no % named %',
      case when tool is null then 'schedule' else 'task tool or schedule' end, to_json(target)
      using errcode = 'TL404';
  end if;
end $$;

comment on function taskledger._set_paused is
  'Internal: pauses or unpauses a tool or a schedule.';
