-- A worker that cannot write cannot report that either, so the note for dead workers names both
-- causes.
create or replace function taskledger._why_unserved(tool text) returns text
language plpgsql stable as $$
begin
  return (
    select case
      when count(*) = 0 then 'no live worker serves this tool'
      when max(w.alive_until) <= now() then 'no live worker serves this tool: its workers have died, '
        || 'or cannot write to the database (a full disk, a missing privilege, or a read-only server)'
      when every(w.claim_error is not null) filter (where w.alive_until > now())
        then 'its workers cannot claim tasks: ' || min(w.claim_error) filter (where w.alive_until > now())
    end
    from taskledger.workers w where tool = any (w.tools));
end $$;

comment on function taskledger._why_unserved is
  'Internal: why no worker can claim the tasks of a tool, if none can.';
