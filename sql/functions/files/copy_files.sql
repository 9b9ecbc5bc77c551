-- Runs after the journal is copied. Attached files never change, so the two tasks share them. Of
-- the output, only the text that belongs to copied steps is copied. The resumed task emits the rest
-- anew.
create or replace function taskledger._copy_files(from_id uuid, to_id uuid, dropped_steps text[])
returns void
language plpgsql as $$
declare
  content uuid := gen_random_uuid();
begin
  insert into taskledger.task_files
    (task_id, name, mime_type, size, whole, created_at, content_id, first_task_id)
  select to_id, name, mime_type, size, whole, created_at, content_id, coalesce(first_task_id, from_id)
  from taskledger.task_files
  where task_id = from_id and whole and 'file:' || name not in (select unnest(dropped_steps));

  with kept as (
    select case when kind in ('step', 'failure') then name end as name, seq
    from taskledger.task_steps where task_id = to_id
  ),
  copied as (
    insert into taskledger.file_chunks (content_id, start, seq, count, step, data)
    select content, sum(length(c.data)) over (order by c.start) - length(c.data),
      c.seq, c.count, c.step, c.data
    from taskledger.task_files f join taskledger.file_chunks c using (content_id)
    where f.task_id = from_id and f.name = 'output'
      and (c.seq = -1 or c.seq in (select seq from kept) or c.step in (select name from kept))
    returning length(data) as bytes
  )
  insert into taskledger.task_files (task_id, name, mime_type, size, content_id)
  select to_id, 'output', 'text/plain; charset=utf-8', sum(bytes), content
  from copied having count(*) > 0;
end $$;

comment on function taskledger._copy_files(uuid, uuid, text[]) is
  'Internal: gives a resumed task the files and the output of the task before it.';
