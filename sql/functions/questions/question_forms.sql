-- The JSON is joined as text, since Postgres's JSON functions reject some strings. The added "name"
-- overrides the stored one, because a parser keeps the last of two equal keys.
create or replace function taskledger._question_forms(id uuid, with_approvals boolean) returns json
language plpgsql stable as $$
begin
  return (
    select coalesce(json_agg(concat(
      left(q.request::text, -1), ',"name":', to_json(q.shown_name),
      ',"approvers":' || to_json(q.approvers), '}')::json), '[]')
    from (
      select * from taskledger._questions(id) q where with_approvals or q.approvers is null
      order by q.created_at limit 1000
    ) as q);
end $$;

comment on function taskledger._question_forms is
  'Internal: a task''s open questions as JSON, with or without those for approvers.';
