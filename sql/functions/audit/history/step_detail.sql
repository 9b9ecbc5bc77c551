create or replace function taskledger._step_detail(event text, request json, value json, message text)
returns json
language sql stable
return case event
  when 'asked' then request
  when 'answered' then value
  when 'step_failed' then json_build_object('error', message)
end;

comment on function taskledger._step_detail is
  'Internal: what the history keeps of a question, an answer or a failure.';
