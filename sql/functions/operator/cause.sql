-- The patterns are small and capture no groups. Joined into one, they take five times as long.
create or replace function taskledger._cause(message text) returns text
language plpgsql immutable as $body$
declare
  m text collate "C" := left(message, 600);
  -- In JSON, what is quoted is most often the error's name, so quotes count only before it.
  prose text collate "C" := split_part(m, '{', 1);
begin
  m := regexp_replace(prose, $$"[^"]*"|\Y'[^']*'\Y|`[^`]*`|“[^”]*”|‘[^’]*’$$, '…', 'g')
    || substr(m, length(prose) + 1);
  if strpos(m, '://') > 0 then
    -- A URL keeps its host and its first folder.
    m := regexp_replace(m, '://[^\s/?#"]+(?:/[\w-]+/|/)?', e'\\&\x01', 'g');
    m := replace(regexp_replace(m, '\x01[^\s"]*[^\s".,:;)]', '…', 'g'), e'\x01', '');
  end if;
  if strpos(m, '@') > 0 then
    m := regexp_replace(m, '[\w.+-]+@[\w.-]*\w', '…', 'g');
  end if;

  -- A number that is a code gets a \x01 after it, and stays.
  m := regexp_replace(m,
    $$(?:\mcode|[a-z_]Code|_code|[Ss]tatus|[Ee]rrno|signal|exit|SQLSTATE|HTTP(?:/[\d.]+)?|http)["' :=-]*\d{1,5}\M$$,
    e'\\&\x01', 'g');
  -- So does a well-known name. No rule could tell S3 from the seat S3.
  m := regexp_replace(m,
    '(?<!-)\m(?:S3|EC2|R2|Route53|K8s|Auth0|OAuth2|IPv[46]|MD5|SHA-?(?:1|256|512)|UTF-?(?:8|16)|base64|MP[34]|ORA-\d{5})\M(?!-)',
    e'\\&\x01', 'gi');
  if m ~ '\m[45][0-25]\d\M(?!\x01)' then
    m := regexp_replace(m,
      '(?:^|[(\[]|[:>…] |\m(?:[Ee]rror|[Cc]ode|returned|responded|answered|replied|got|with|said):? )'
        '(?:40\d|41[0-8]|42[1-9]|451|50\d|52\d)\M(?! (?:ms|bytes|items|rows)\M)',
      e'\\&\x01', 'g');
    m := regexp_replace(m, '\m[45]\d\d(?= (?:Bad|Unauth|Forbid|Not|Conflict|Too|Internal|Service|Gateway))',
      e'\\&\x01', 'g');
  end if;
  m := replace(regexp_replace(m, '[\w-]*\d(?:[\w-]|[.,:/+]\d)*(?![\w\x01])', '…', 'g'), e'\x01', '');

  -- Hashes and ids that happen to have no digit, and the words of a date.
  m := regexp_replace(m, '\m[a-f]{8,}\M|\m[a-z]+_[a-z]*[A-Z]\w{6,}', '…', 'g');
  m := regexp_replace(m, '\m(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|AM|PM)\M', '…', 'g');
  -- A list of values is one value, however long it is.
  m := regexp_replace(m, '…(?:[\s,;-]*…)+', '…', 'g');
  m := regexp_replace(m, '[\s\u00a0]{2,}|[\t-\r\u00a0]', ' ', 'g');
  return coalesce(nullif(btrim(left(btrim(m), 200)), ''), 'No message');
end $body$;

comment on function taskledger._cause is
  'Internal: a message with … for its ids, numbers and other values. Status and error codes stay.';

create or replace function taskledger._pattern_of(cause text) returns text
language sql immutable
return case cause when 'No message' then '%'
  else '%' || regexp_replace(regexp_replace(cause, '[\\%_]', '\\\&', 'g'), '[… ]+', '%', 'g') || '%' end;

comment on function taskledger._pattern_of is
  'Internal: a LIKE pattern that fits every message with this cause, and is much quicker to test.';

create or replace function taskledger._divergence_of(task_id uuid) returns text
language sql stable
return (select d.cause from taskledger.divergences d where d.task_id = _divergence_of.task_id);

comment on function taskledger._divergence_of is 'Internal: why a task has diverged.';

create or replace function taskledger._trouble_of(t taskledger.tasks) returns text
language sql stable
return case
  when t.waiting_for = 'diverged' then taskledger._divergence_of(t.id)
  when t.wake_at is not null then coalesce(t.last_error, t.status_message)
  else t.status_message
end;

comment on function taskledger._trouble_of is
  'Internal: the message of a task by which common_errors and the filter `cause` group it.';
