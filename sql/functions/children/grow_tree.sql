-- Call it last, since the other parents of the tree wait for its row until the commit.
create or replace function taskledger._grow_tree(id uuid, name text, added integer, at_most integer)
returns void
language plpgsql as $$
declare
  grown integer;
begin
  insert into taskledger.trees as tree (task_id, size) values (id, 1 + added)
  on conflict (task_id) do update set size = tree.size + added
  returning tree.size into grown;
  perform taskledger._check_tree(id, name, grown, at_most);
end $$;

comment on function taskledger._grow_tree is
  'Internal: counts new children into their tree, or refuses them.';
