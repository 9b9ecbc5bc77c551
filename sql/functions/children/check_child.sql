create or replace function taskledger._check_child(parent taskledger.tasks, name text, tool text)
returns void
language plpgsql as $$
declare
  max_depth constant integer := 64;
  missing text;
  refusal text;
begin
  if parent.depth >= max_depth then
    raise exception 'The child "%" is past the limit of % levels of depth. Does % call itself without end?',
      name, max_depth, tool using errcode = 'TL429';
  end if;
  select (select string_agg(scope, ' and ') from unnest(p.required_scopes) as scope
    where scope <> all (parent.scopes))
  into missing
  from taskledger.tools p where p.name = tool and p.runs_on_worker;
  if not found then
    refusal := taskledger._why_no_child(format('The child "%s"', name), tool);
    if refusal is not null then
      raise exception '%', refusal using errcode = 'TL400';
    end if;
    -- The update locks the row, so that _settle_awaited_tools skips it until this child is
    -- committed.
    insert into taskledger.awaited_tools values (tool)
    on conflict on constraint awaited_tools_pkey do update set name = excluded.name;
  elsif missing is not null then
    raise exception 'The child "%" is refused: % needs the scope %, which this task''s caller does not have.',
      name, tool, missing using errcode = 'TL400';
  end if;
end $$;

comment on function taskledger._check_child is
  'Internal: refuses a child that its parent may not start.';
