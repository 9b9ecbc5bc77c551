-- A JSON object from each `by` to its value. A missing value is the empty key, and a long one is
-- hashed so that it fits an index.
create or replace function taskledger._limit_key(limits jsonb, arguments json) returns text
language plpgsql immutable as $$
begin
  return coalesce((
    select jsonb_object_agg(by, case when length(value) > 64 then md5(value) else value end)::text
    from jsonb_to_recordset(limits) as l (by text),
      coalesce(taskledger.readable(arguments) #>> (string_to_array(by, '.'))[2:], '') as value
    where by ^@ 'arguments.'), '');
end $$;

comment on function taskledger._limit_key is
  'Internal: the arguments that a task''s limits go by.';
