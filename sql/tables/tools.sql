comment on table taskledger.tools is
  'Each task tool''s policy, as the process that started last defined it. Null means the default.';
comment on column taskledger.tools.name is 'The name of the tool.';
comment on column taskledger.tools.max_attempts is
  'How many attempts a task gets. The default is 3.';
comment on column taskledger.tools.backoff_ms is
  'The pause after a first failure, which then doubles. The default is a second.';
comment on column taskledger.tools.deadline_ms is
  'How long a task may stay unfinished. The default is 7 days.';
comment on column taskledger.tools.ttl_ms is
  'How long a finished task can be read. The default is a day.';
comment on column taskledger.tools.poll_interval_ms is
  'How often clients are asked to poll. The default is a second.';
comment on column taskledger.tools.priority is
  'The priority of a task that is given none. The default is 0.';
comment on column taskledger.tools.concurrency is
  'The most attempts that may run at once, across all workers.';
comment on column taskledger.tools.runs_on_worker is 'False for a tool that runs its own work.';
comment on column taskledger.tools.required_scopes is
  'The scopes that a task needs to start it as a child.';
comment on column taskledger.tools.message_schema is
  'The JSON Schema that messages to its tasks must fit.';
comment on column taskledger.tools.limits is
  'Its limits of concurrency and rate, as its definition gives them.';
comment on column taskledger.tools.on_failure is
  'The tool that is started when one of its tasks fails.';
comment on column taskledger.tools.paused is
  'None of its tasks starts until taskledger.unpause().';
comment on column taskledger.tools.unique_path is
  'For a unique tool, what makes two starts equal: "arguments", or a path such as "arguments.orderId".';
comment on column taskledger.tools.unique_defaults is
  'The defaults of its input that the value at unique_path depends on.';
comment on column taskledger.tools.keys_given is
  'The tasks that were unfinished when unique_path last changed have been given their keys.';
comment on column taskledger.tools.paused_at is 'When its present pause began.';
comment on column taskledger.tools.paused_seconds is 'How long its earlier pauses have lasted, in all.';
comment on column taskledger.tools.server is 'The other MCP server that it belongs to, if any.';
comment on column taskledger.tools.server_tool is 'Its name on that server, without the prefix.';
comment on column taskledger.tools.description is 'What an agent is told of it, as a JSON string.';
comment on column taskledger.tools.input_schema is 'The JSON Schema of its arguments.';
comment on column taskledger.tools.unlisted is 'Only handlers can call it, and only by its name.';
