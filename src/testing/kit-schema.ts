/** What the kit adds to its database: a clock that stands still, and a way to swap runs' data. */
export const KIT_SCHEMA = `
  create schema test_kit;
  create table taskledger.test_clock (at timestamptz not null);

  -- These hide the built-in functions from the engine, and from a handler's transactions.
  create function test_kit.now() returns timestamptz language sql stable
  return coalesce((select at from taskledger.test_clock), pg_catalog.now());
  create function test_kit.clock_timestamp() returns timestamptz language sql stable
  return test_kit.now();
  set search_path = public, test_kit, pg_catalog;

  -- The engine's rows are moved aside, by a function with statements for each of its tables.
  do $$
  declare
    name text;
    body text := '';
  begin
    for name in
      select tablename from pg_tables where schemaname = 'taskledger' and tablename <> 'migrations'
    loop
      execute format('create table test_kit.%1$I (run integer, kept taskledger.%1$I)', name);
      body := body || format('
        if exists (select from taskledger.%1$I) then
          with gone as (delete from taskledger.%1$I t returning t)
          insert into test_kit.%1$I select leaving, t from gone where leaving is not null;
        end if;
        if coming is not null then
          with back as (delete from test_kit.%1$I where run = coming returning kept)
          insert into taskledger.%1$I overriding system value select (kept).* from back;
        end if;', name);
    end loop;
    execute format(
      'create function test_kit.swap_rows(leaving integer, coming integer) returns void
       language plpgsql as %L', 'begin' || body || ' end');
  end $$;

  -- A test's own tables are moved aside with their schemas. A null \`leaving\` has been closed, and
  -- a null \`coming\` is new.
  create table test_kit.schemas (id serial, run integer, name text);
  create function test_kit.swap(leaving integer, coming integer) returns void
  language plpgsql as $$
  declare
    moved record;
  begin
    for moved in
      insert into test_kit.schemas (run, name)
      select leaving, nspname from pg_namespace n
      where nspname !~ '^(pg_|test_kit|(information_schema|taskledger)$)' and (nspname <> 'public'
        or exists (select from pg_depend where (refclassid, refobjid) = (n.tableoid, n.oid)))
      returning *
    loop
      execute format(case when leaving is null then 'drop schema %I cascade'
        else 'alter schema %I rename to test_kit_%s' end, moved.name, moved.id);
      create schema if not exists public;
    end loop;
    for moved in delete from test_kit.schemas where run = coming returning * loop
      execute format('drop schema if exists %I', moved.name);
      execute format('alter schema test_kit_%s rename to %I', moved.id, moved.name);
    end loop;

    -- Turn triggers off, so that they do not treat the swap as a change to tasks.
    set local session_replication_role = replica;
    perform test_kit.swap_rows(leaving, coming);
    if coming is null then
      insert into taskledger.test_clock values (pg_catalog.now());
    end if;
  end $$;
`;
