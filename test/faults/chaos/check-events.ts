// What must hold of hooks and webhooks, given the history.
import { SUBSCRIBERS } from "./webhooks.js";

/** The events that each subscriber may hear of. Those since the subscription are `due`. */
const HEARD = Object.entries(SUBSCRIBERS)
  .map(
    ([to, { hears }]) => `
      select '${to}' as subscriber, e.id, e.task_id, e.status::text, e.id > (
        select (note ->> 'after')::bigint from chaos.notes
        where did = 'subscribed' and note ->> 'to' = '${to}') as due
      from taskledger.task_events e where ${hears}`,
  )
  .join(" union all ");

const POSTS = `
  select note ->> 'to' as subscriber, (note ->> 'event')::bigint as id, task as task_id,
    note ->> 'status' as status, note ->> 'webhookId' as webhook_id
  from chaos.notes where did = 'posted'`;

/** The approvals that the hook must announce: all but those of its own tasks. */
export const HOOKED = `
  select e.task_id from taskledger.task_events e
  where ${SUBSCRIBERS.ann.hears} and e.tool <> 'announce'`;

export const EVENT_RULES = {
  hook: `
    select task_id, format('%s of its events were due, and %s started a task', sum(due), sum(started))
    from (
      select task_id, 1 as due, 0 as started from (${HOOKED}) as hooked
      union all
      select hook_for, 0, 1 from taskledger.tasks where tool = 'announce'
    ) as each group by task_id having sum(due) <> sum(started)`,

  webhook: `
    select task_id, case when post.subscriber is null
      then format('%s never heard of the event %s', subscriber, id)
      else format('%s was sent a gap, or an event that is not theirs', subscriber) end
    from (${HEARD}) as heard full join (${POSTS}) as post using (subscriber, id, task_id, status)
    where heard.subscriber is null or (post.subscriber is null and due)
    union all
    select task_id, format('the event %s came under several ids', id) from (${POSTS}) as post
    group by subscriber, id, task_id having min(webhook_id) <> max(webhook_id)`,
};
