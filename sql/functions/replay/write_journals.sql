-- Each array position is one entry, with its lease. Returns the positions that were stored. An
-- entry is sent again when a reply is lost, and then a step keeps its first value.
create or replace function taskledger._write_journals(
  worker_id text, ids uuid[], tokens integer[], kinds text[], names text[], seqs integer[],
  contents text[], failures text[]
) returns integer[]
language plpgsql
set plan_cache_mode = force_generic_plan set jit = off
set enable_seqscan = off set enable_bitmapscan = off as $$
declare
  saved integer[];
begin
  perform taskledger._act_as(worker_id);
  with held as materialized (
    select e.*, e.failure::jsonb as how
    from unnest(ids, tokens, kinds, names, seqs, contents, failures)
        with ordinality as e (id, token, kind, name, seq, content, failure, n),
      taskledger._lock_held(e.id, worker_id, e.token)
  ),
  written as (
    insert into taskledger.task_steps as s (
      task_id, kind, name, seq, value, state, tries, blamed, message, wake_at, settled_at,
      call_seq, inside, next_calls, namesakes, input_tokens, output_tokens, started_at, thrown_in
    )
    select id, kind, name, seq, content::json, coalesce(how ->> 'state', 'done'),
      (how ->> 'tries')::integer, how ->> 'blamed' is not null, how ->> 'message',
      now() + taskledger._ms(coalesce((how ->> 'afterMs')::float8, case when how ? 'backoffMs' then
        taskledger._backoff_ms((how ->> 'backoffMs')::float8, (how ->> 'tries')::integer - 1) end)),
      now(), (how ->> 'callSeq')::integer, how ->> 'inside',
      case when how ? 'nextCalls' then array(select jsonb_array_elements_text(how -> 'nextCalls')) end,
      case when how ? 'namesakes' then array(select jsonb_array_elements_text(how -> 'namesakes')) end,
      (how ->> 'inputTokens')::bigint, (how ->> 'outputTokens')::bigint,
      now() - taskledger._ms((how ->> 'startedMsAgo')::float8),
      case when how ? 'thrown' then (select t.runs from taskledger.tasks t where t.id = held.id) end
    from held
    on conflict (task_id, kind, name) do update
    -- After an outage a worker resends a value with no seq, though its first write may have
    -- committed.
    set seq = case s.kind when 'step' then coalesce(excluded.seq, s.seq) else excluded.seq end,
      state = excluded.state, blamed = excluded.blamed,
      tries = coalesce(excluded.tries, s.tries), message = coalesce(excluded.message, s.message),
      wake_at = excluded.wake_at, inside = excluded.inside,
      call_seq = case when excluded.state <> 'again' then coalesce(excluded.call_seq, s.call_seq) end,
      next_calls = excluded.next_calls, namesakes = excluded.namesakes,
      thrown_in = coalesce(excluded.thrown_in, s.thrown_in),
      later_tries = case when s.kind = 'failure'
          and excluded.started_at > coalesce(s.later_tries[cardinality(s.later_tries)], s.created_at)
        then s.later_tries[cardinality(s.later_tries) - 97:] || array[excluded.started_at, now()]
        else s.later_tries end,
      optional = s.optional and s.state = 'done' and s.seq is not distinct from excluded.seq,
      value = case s.kind when 'failure' then coalesce(excluded.value, s.value) else s.value end
  )
  select coalesce(array_agg(n), '{}') into saved from held;
  if 'began' = any (kinds) then
    update taskledger.tasks t set has_undo = true
    where t.has_undo is null
      and t.id = any (array(select ids[n] from unnest(saved) as n where kinds[n] = 'began'));
  end if;
  return saved;
end $$;

comment on function taskledger._write_journals is
  'Internal: stores steps and failures, with their places in the order.';
