-- `matching` are those of `ids` that the filter still matches. The caller holds their rows.
create or replace function taskledger._change_batch(
  ids uuid[], matching uuid[], action text, any_status boolean
) returns json
language plpgsql as $$
declare
  task record;
  reason text;
  violated text;
  reasons text[] := '{}';
  refused uuid[] := '{}';
begin
  for task in
    select listed.id, sorted.reason from unnest(ids) as listed (id)
    left join taskledger._sort_out(ids, action, any_status) as sorted using (id)
    order by listed.id
  loop
    reason := coalesce(task.reason, case when task.id <> all (matching) then 'noLongerMatches' end);
    if reason is null then
      begin
        if action = 'cancel' then
          reason := case when not taskledger.cancel(task.id) then 'finished' end;
        elsif action = 'proceed' then
          reason := case when not taskledger.proceed(task.id) then 'notDiverged' end;
        else
          perform taskledger.retry(task.id, action = 'resume');
        end if;
      exception when sqlstate 'TL400' or sqlstate 'TL404' or sqlstate 'TL409' or sqlstate 'TL429' then
        get stacked diagnostics violated = constraint_name;
        reason := case violated when 'tasks_unique' then 'equalTask' else 'refused' end;
        refused := refused || task.id;
      end;
    end if;
    reasons := reasons || reason;
  end loop;

  return json_build_object(
    'changed', cardinality(array_positions(reasons, null)),
    'skipped', array_remove(reasons, null),
    'refused', refused);
end $$;

comment on function taskledger._change_batch is
  'Internal: cancels, retries, resumes or lets proceed a batch of tasks, and says what became of them.';
