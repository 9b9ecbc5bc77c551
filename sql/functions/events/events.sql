-- An "asked" event has the status from before the question. A task that no worker runs has no such
-- event, only a change of status.
create or replace function taskledger._events(ids bigint[]) returns json
language plpgsql stable set enable_seqscan = off set jit = off as $$
begin
  return (
    select coalesce(json_agg(json_build_object(
      'id', e.id, 'at', taskledger._epoch_ms(e.at), 'taskId', e.task_id, 'rootId', t.root_id,
      'tool', e.tool, 'approvers', asked.approvers, 'name', kind.name,
      'owner', case when e.actor <> 'erased' or e.event <> 'asked' then coalesce(e.owner, t.owner) end,
      'status', case kind.name when 'task.input_required' then 'input_required' else e.status end
    ) order by e.id), '[]')
    from taskledger.task_events e
    left join lateral (
      select owner, root_id from taskledger.tasks where id = e.task_id offset 0
    ) as t on true
    cross join lateral (
      select case e.event when 'asked' then taskledger.readable(e.detail) ->> 'approvers' end offset 0
    ) as asked (approvers)
    cross join lateral (
      select case
        when e.event in ('completed', 'failed', 'cancelled') then 'task.finished'
        when asked.approvers is not null then 'approval.requested'
        else 'task.input_required'
      end
    ) as kind (name)
    where e.id = any (ids) and (
      e.event in ('completed', 'failed', 'cancelled', 'asked')
      or (e.event = 'status_changed' and e.status = 'input_required' and not exists (
        select from taskledger.tools p where p.name = e.tool and p.runs_on_worker))));
end $$;

comment on function taskledger._events is
  'Internal: those of these rows of the history that subscribers and hooks hear of. An erased one has no owner.';

create or replace function taskledger._epoch_ms(at timestamptz) returns bigint
language sql stable
return floor(extract(epoch from at) * 1000);

comment on function taskledger._epoch_ms is 'Internal: a time, in whole milliseconds since 1970.';
