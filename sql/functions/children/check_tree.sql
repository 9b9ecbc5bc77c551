create or replace function taskledger._check_tree(id uuid, name text, size integer, at_most integer)
returns void
language plpgsql as $$
begin
  if size > at_most then
    raise exception '"%" would take the tree of the task % past the limit of % tasks. Does a tool call itself without end? TASKLEDGER_MAX_TREE_SIZE raises the limit.',
      name, id, at_most using errcode = 'TL429';
  end if;
end $$;

comment on function taskledger._check_tree is
  'Internal: refuses children that would give their tree this size, if it is over the limit.';
