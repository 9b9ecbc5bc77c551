-- Only the member that holds the text is opened at each level, so a large value is not taken apart.
create or replace function taskledger._find_in(arguments json, part text) returns json
language plpgsql immutable as $$
declare
  margin constant integer := 30;
  deepest constant integer := 20;
  quoted text := lower(to_jsonb(part)::text);
  escaped text := substr(quoted, 2, length(quoted) - 2);
  node jsonb := taskledger.readable(arguments);
  path text := 'arguments';
  member record;
  whole text;
  start integer;
  stop integer;
begin
  for level in 1..deepest loop
    select * into member from (
      select '.' || e.key as step, e.key, e.value
      from jsonb_each(case when jsonb_typeof(node) = 'object' then node end) as e
      union all
      select format('[%s]', e.n - 1), '', e.value
      from jsonb_array_elements(case when jsonb_typeof(node) = 'array' then node end)
        with ordinality as e (value, n)
    ) as m
    where strpos(lower(m.value::text), escaped) > 0 or strpos(lower(m.key), lower(part)) > 0
    limit 1;
    exit when not found;
    path := path || member.step;
    node := member.value;
  end loop;

  whole := coalesce(node #>> '{}', 'null');
  start := greatest(strpos(lower(whole), lower(part)) - margin, 1);
  stop := start + length(part) + 2 * margin;
  return json_build_object('in', left(path, 200), 'excerpt', concat(
    case when start > 1 then '…' end,
    substr(whole, start, stop - start),
    case when stop <= length(whole) then '…' end));
end $$;

comment on function taskledger._find_in is
  'Internal: the path of the first argument that holds this text, and the text around it.';
