create or replace view taskledger._server_rules as
select entry ->> 'name' as server, entry ->> 'prefix' as prefix, entry, v.version, v.since
from (select * from taskledger.rule_versions order by version desc limit 1) as v,
  json_array_elements(v.servers) as entry;

comment on view taskledger._server_rules is 'Internal: the entries of the rules in force.';
comment on column taskledger._server_rules.server is 'The name of the entry.';
comment on column taskledger._server_rules.prefix is 'What the names of its tools begin with.';
comment on column taskledger._server_rules.entry is 'All its rules.';
comment on column taskledger._server_rules.version is 'The version in force.';
comment on column taskledger._server_rules.since is 'When that came into force.';

create or replace view taskledger.rules as
select s.server, s.prefix, r.tools, r.rule, s.version, s.since
from taskledger._server_rules s
left join lateral (
  select key, value from json_each(s.entry -> 'tools')
  union all
  select value, '{"hide":true}' from json_array_elements_text(s.entry -> 'excluded')
  union all
  select '*', json_build_object('hideAllBut', value) from json_array_elements(s.entry -> 'included')
) as r (tools, rule) on true;

comment on view taskledger.rules is
  'The rules in force for other MCP servers, one to a row. A server with none has one empty row.';
comment on column taskledger.rules.server is 'The name of the entry in the file.';
comment on column taskledger.rules.prefix is 'What the names of its tools begin with.';
comment on column taskledger.rules.tools is 'The server''s own name for a tool, or a pattern.';
comment on column taskledger.rules.rule is
  'The rule. A client''s list of allowed tools shows as hideAllBut.';
comment on column taskledger.rules.version is 'The version in force, in rule_versions.';
comment on column taskledger.rules.since is 'When that came into force.';

create or replace view taskledger._awaited_servers as
select r.server, r.prefix
from taskledger._server_rules r join taskledger.servers s on s.name = r.server
where s.alive_until > now()
group by r.server, r.prefix
having every(s.state not in ('skipped', 'on demand') and (s.state <> 'up' or s.message is not null));

comment on view taskledger._awaited_servers is
  'Internal: the servers that are not up, or are held back, and so have not said which tools they have.';
comment on column taskledger._awaited_servers.server is 'The name of the entry.';
comment on column taskledger._awaited_servers.prefix is 'What the names of its tools begin with.';
