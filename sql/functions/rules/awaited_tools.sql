create or replace function taskledger._why_no_child(name text, tool text) returns text
language plpgsql stable as $$
declare
  hider text := (
    select min(h.server) from taskledger.hidden_tools h join taskledger._server_rules using (server)
    where h.name = tool);
begin
  if hider is not null then
    return format('%s is refused: the rules of the server "%s" hide %s. To keep it for handlers, write "internal" in place of "hide".',
      name, hider, tool);
  elsif exists (select from taskledger._awaited_servers s where starts_with(tool, s.prefix)) then
    return null;
  end if;
  return format('%s names the tool "%s", which no worker runs. Define it with defineTask and a handler, and export it from the tools folder. If it belongs to another MCP server, see that a process has that server, that someone has connected to it if it needs that, and that the tool is not inline.',
    name, tool);
end $$;

comment on function taskledger._why_no_child is
  'Internal: why a tool that no worker runs cannot be a child, or null if a server may yet bring it.';

create or replace function taskledger._settle_awaited_tools() returns void
language plpgsql as $$
declare
  awaited text;
  refusal text;
begin
  -- A row is locked while a child of its tool is being made.
  for awaited in select name from taskledger.awaited_tools for update skip locked loop
    if not exists (select from taskledger.tools where name = awaited and runs_on_worker) then
      refusal := taskledger._why_no_child('The call', awaited);
      continue when refusal is null;
      perform taskledger.fail(t.id, refusal) from taskledger.tasks t
      where t.tool = awaited and t.parent_id is not null and t.finished_at is null and t.worker is null;
    end if;
    delete from taskledger.awaited_tools where name = awaited;
  end loop;
end $$;

comment on function taskledger._settle_awaited_tools is
  'Internal: fails the children that waited for a tool, once no server can bring it.';
