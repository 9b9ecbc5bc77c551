-- The row holds its place for at least a minute, in which it is granted its real lifetime.
create or replace function taskledger._put_subscription(
  id text, owner text, event text, arguments json, origin text, encrypted text
) returns void
language plpgsql as $$
declare
  max_subscriptions constant integer := 100;
begin
  -- Not `_lock_owner`, which an owner at the limit of unfinished tasks can keep busy.
  perform pg_advisory_xact_lock(hashtextextended('taskledger subscriptions ' || owner, 0));
  if max_subscriptions <= (
    select count(*) from taskledger.subscriptions s
    where s.owner = _put_subscription.owner and s.id <> _put_subscription.id and s.expires_at > now()
  ) then
    raise exception 'You have reached the limit of % webhook subscriptions. Unsubscribe from one.',
      max_subscriptions using errcode = 'TL429';
  end if;

  insert into taskledger.subscriptions as s (id, owner, event, arguments, origin, encrypted, expires_at)
  values (id, owner, event, arguments, origin, encrypted, now() + interval '1 minute')
  on conflict on constraint subscriptions_pkey do update
  set encrypted = excluded.encrypted, expires_at = greatest(s.expires_at, excluded.expires_at);
end $$;

comment on function taskledger._put_subscription is
  'Internal: stores a webhook subscription or its new secret, unless its owner has too many.';
