-- Leaves out the calls that this process has only just opened. They are known to be still open, so
-- a burst of equal calls need not wait to find that out.
create or replace function taskledger._earlier_calls(key text, holder uuid)
returns setof taskledger.plain_calls
language sql stable as $$
  select * from taskledger.plain_calls c
  where c.key = _earlier_calls.key and not (
    c.holder = _earlier_calls.holder and c.ended_at is null
    and c.opened_at > now() - interval '100 ms')
$$;

comment on function taskledger._earlier_calls is
  'Internal: the equal plain calls that a new one may be repeating.';

-- A call's turn is how many calls had joined its task when it got it.
create or replace function taskledger._turn_at(id uuid) returns integer
language sql stable as $$
  select count(*)::integer from taskledger.task_joins j where j.task_id = _turn_at.id
$$;

comment on function taskledger._turn_at is
  'Internal: the turn of the plain call that got this task last.';

-- A row that looks open proves nothing: its client may just have left, or its process been killed.
-- So that process is asked, and the caller tries again while `unsure` is true.
create or replace function taskledger._join_call(
  key text, holder uuid, request text, owner text, tool text, waited_ms double precision,
  out joined uuid, out turn integer, out unsure boolean
)
language plpgsql set enable_seqscan = off set jit = off as $$
#variable_conflict use_variable
declare
  arrived timestamptz := now() - taskledger._ms(waited_ms);
  doubted uuid[];
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || key, 0));
  delete from taskledger.plain_calls where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.key = key and (
      select t.finished_at is not null from taskledger.tasks t where t.id = c.task_id)
    for update skip locked);

  -- Repeats take turns among equal tasks, so that each of several calls gets its own back.
  select t.id into joined
  from (
    select * from taskledger._earlier_calls(key, holder) c
    where c.ended_at <= arrived
      or c.asked_at < now() - interval '3 s'
      -- The cancel may have reached another replica than the call did.
      or exists (
        select from taskledger.cancelled_requests r
        where r.request = c.request and r.cancelled_at >= c.opened_at)
    offset 0
  ) as c
  join taskledger.tasks t on t.id = c.task_id
  where t.finished_at is null and taskledger._can_be_shared(t)
    -- The task may have been edited since.
    and (t.owner, t.tool, taskledger._unique_key('arguments', t.arguments::text))
      = (owner, tool, c.sent_key)
  order by c.joined_at nulls first, c.task_id
  limit 1
  for key share of t;
  if found then
    -- This call takes the row over, so that a concurrent equal call does not join the same task.
    update taskledger.plain_calls c
    set holder = holder, request = request, opened_at = now(), asked_at = null, ended_at = null,
      joined_at = clock_timestamp()
    where c.task_id = joined;
    perform taskledger._join(joined, owner);
    turn := taskledger._turn_at(joined);
    unsure := false;
    return;
  end if;

  -- A client's cancel can arrive just after its repeat, so only a later sign of life counts.
  doubted := array(
    select c.task_id from taskledger._earlier_calls(key, holder) c
    where c.ended_at is null and c.opened_at <= arrived
      and (c.seen_at >= arrived + interval '100 ms') is not true
      and (c.asked_at < now() - interval '3 s') is not true);
  update taskledger.plain_calls set asked_at = now() where task_id in (
    select c.task_id from taskledger.plain_calls c
    where c.task_id = any (doubted) and c.asked_at is null
    for update skip locked);
  unsure := cardinality(doubted) > 0;
end $$;

comment on function taskledger._join_call is
  'Internal: joins the unfinished task of an equal plain call that has ended without its result.';

create or replace function taskledger._resume_call(id uuid, holder uuid, turn integer)
returns boolean
language plpgsql as $$
begin
  perform pg_advisory_xact_lock(hashtextextended('taskledger call ' || c.key, 0))
  from taskledger.plain_calls c where c.task_id = _resume_call.id;
  if taskledger._turn_at(_resume_call.id) > turn then
    return false;
  end if;
  update taskledger.plain_calls c
  set holder = _resume_call.holder, asked_at = null, ended_at = null
  where c.task_id = _resume_call.id;
  return true;
end $$;

comment on function taskledger._resume_call is
  'Internal: opens a plain call again for its next round. False if an equal call has taken its task.';
