-- The preview's count and the change itself both call this, so they follow the same rules.
create or replace function taskledger._sort_out(ids uuid[], action text, any_status boolean)
returns table (id uuid, outcome text, reason text, above uuid[])
language sql stable set jit = off set enable_seqscan = off as $$
  select s.id, s.outcome, s.reason, case when s.reason is null and s.parent_step is not null
    then array(select w.id from taskledger._awaiting(s.parent_id) w) end
  from (
    select t.id, t.parent_id, t.parent_step,
      case
        when t.undo_of is not null and t.finished_at is not null then 'failed undo'
        when t.is_error and t.status = 'completed' then 'error result'
        else t.status
      end as outcome,
      case
        when action = 'proceed' then
          case when t.waiting_for is distinct from 'diverged' or t.finished_at is not null then 'notDiverged' end
        when action = 'cancel' then case
          when t.status = 'cancelled' then 'alreadyCancelled'
          when t.finished_at is not null then 'finished'
          when t.undo_of is not null then 'undo'
          when t.root_id is not null
            and (select r.undo_of is not null from taskledger.tasks r where r.id = t.root_id) then 'undo'
        end
        when t.finished_at is null then 'unfinished'
        when not any_status and t.status = 'completed' and not t.is_error then 'succeeded'
        -- An undo that was cut short has failed, whatever its status.
        when not any_status and t.status = 'cancelled' and t.undo_of is null then 'cancelled'
        when (select true from taskledger.tasks r where r.retry_of = t.id limit 1) then 'retried'
        when t.undo_of is not null and not taskledger._is_open_undo(t) then 'closedUndo'
        when t.tool not in (select name from taskledger.tools where runs_on_worker) then 'noWorker'
        when t.parent_step is not null and taskledger._was_run_again(t.id, t.parent_id) then 'parentRetried'
        when action = 'retry' then null
        when t.undo_of is null and taskledger._is_undone(t) then 'undone'
        when taskledger._resume_refusal(t.id) is not null then 'notResumable'
      end as reason
    from taskledger.tasks t where t.id = any (ids)
    offset 0
  ) as s
$$;

comment on function taskledger._sort_out is
  'Internal: for each task, why a bulk cancel, retry, resume or proceed leaves it out, or else the ancestors that called it.';
