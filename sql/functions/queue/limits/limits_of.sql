-- Tools that name one group get the same id for its limit, and so share it.
create or replace function taskledger._limits_of(tool taskledger.tools) returns jsonb
language plpgsql immutable as $$
begin
  if tool.limits is null and tool.concurrency is null then
    return null;
  end if;
  return (
    select jsonb_agg(given || jsonb_build_object('id', coalesce(
      'group ' || (given ->> 'group'),
      concat_ws(' ', 'tool', tool.name, given ->> 'by', given ->> 'perMs', given ->> 'concurrency'))))
    from (
      select jsonb_array_elements(tool.limits::jsonb)
      union
      select jsonb_build_object('concurrency', tool.concurrency) where tool.concurrency is not null
    ) as limits (given));
end $$;

comment on function taskledger._limits_of is
  'Internal: a tool''s limits, each with an id, or null.';
