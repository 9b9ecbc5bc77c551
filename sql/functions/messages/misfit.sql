-- Postgres cannot run a tool's own schema. Without this check, a mistyped message sent in SQL would
-- be accepted, and then passed over by the worker. It knows only the commonest keywords, and refuses
-- nothing that JSON Schema allows.
create or replace function taskledger._misfit(schema jsonb, value jsonb, path text) returns text
language plpgsql immutable as $$
declare
  given text := jsonb_typeof(value);
  types jsonb := '[]'::jsonb || (schema -> 'type');
  allowed jsonb := case when schema ? 'const' then jsonb_build_array(schema -> 'const')
    else schema -> 'enum' end;
  causes text[];
begin
  if jsonb_typeof(schema) is distinct from 'object' then
    return null;
  elsif not (types ? given or (given = 'number' and types ? 'integer')) then
    return format('%s must be of type %s, not %s', path, schema ->> 'type', given);
  elsif allowed is not null and value not in (select jsonb_array_elements(allowed)) then
    return format('%s must be one of %s', path, allowed);
  end if;

  causes := array(
    select taskledger._misfit(choice, value, path)
    from jsonb_array_elements(coalesce(schema -> 'anyOf', schema -> 'oneOf')) as c (choice));
  if causes <> '{}' and array_position(causes, null) is null then
    return array_to_string(causes, ', or ');
  end if;

  if given = 'object' then
    causes := array(
      select format('%s.%s is required', path, field)
      from jsonb_array_elements_text(schema -> 'required') as r (field) where not value ? field
      union all
      select taskledger._misfit(p.field_schema, value -> p.field, path || '.' || p.field)
      from jsonb_each(schema -> 'properties') as p (field, field_schema) where value ? p.field);
    return nullif(array_to_string(causes, '; '), '');
  end if;
  return null;
end $$;

comment on function taskledger._misfit is
  'Internal: why a value does not fit a JSON Schema, or null if no cause is found.';
