-- Every try gets a new content id, which fences out an earlier try. The task is not locked for each
-- chunk, since that would block the renewal of its lease. After a lost reply a chunk is sent twice.
create or replace function taskledger._append_chunk(content uuid, at bigint, bytes bytea, last boolean)
returns boolean
language plpgsql as $$
begin
  update taskledger.task_files
  set size = greatest(size, at + length(bytes)), whole = whole or last
  where content_id = content;
  if not found then
    return false;
  end if;
  insert into taskledger.file_chunks (content_id, start, data)
  select content, at, bytes where length(bytes) > 0
  on conflict do nothing;
  return true;
end $$;

comment on function taskledger._append_chunk is
  'Internal: stores a part of an attached file, unless the file has been replaced or removed.';
