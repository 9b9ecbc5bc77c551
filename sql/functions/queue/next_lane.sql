-- Lanes are walked backwards, since a lane's last entry is live and its first ones are often dead.
-- Gives the priority and time of that last task too.
create or replace function taskledger._next_lane(
  tool text, inout owner text, inout key text, skip_locked boolean,
  out priority integer, out queued_at timestamptz
)
language plpgsql as $$
begin
  if skip_locked then
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1
    for no key update skip locked;
  else
    select t.owner, t.limit_key, t.priority, t.queued_at into owner, key, priority, queued_at
    from taskledger.tasks t
    where t.tool = _next_lane.tool and t.queued_at is not null and not t.suspect
      and t.held_for is null and (t.owner, t.limit_key) < (_next_lane.owner, key)
    order by t.owner desc, t.limit_key desc, t.priority, t.queued_at desc limit 1;
  end if;
end $$;

comment on function taskledger._next_lane is
  'Internal: the lane of a tool that follows the one given.';
