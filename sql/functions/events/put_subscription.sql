-- A new subscription holds its place for a minute, in which it is granted its real lifetime.
create or replace function taskledger._put_subscription(
  id text, owner text, event text, arguments json, origin text, encrypted text
) returns void
language plpgsql as $$
declare
  max_subscriptions constant integer := 100;
begin
  perform taskledger._lock_owner(owner);
  if max_subscriptions <= (
    select count(*) from taskledger.subscriptions s
    where s.owner = _put_subscription.owner and s.id <> _put_subscription.id and s.expires_at > now()
  ) then
    raise exception 'You have reached the limit of % webhook subscriptions. Unsubscribe from one.',
      max_subscriptions using errcode = 'TL429';
  end if;

  insert into taskledger.subscriptions (id, owner, event, arguments, origin, encrypted, expires_at)
  values (id, owner, event, arguments, origin, encrypted, now() + interval '1 minute')
  on conflict on constraint subscriptions_pkey do update set encrypted = excluded.encrypted;
end $$;

comment on function taskledger._put_subscription is
  'Internal: stores a webhook subscription or its new secret, unless its owner has too many.';
