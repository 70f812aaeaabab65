import importlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import NullPool, create_engine, make_url

from retinue.runtime.migrations import migrate, revisions_in


@pytest.mark.parametrize("schema", ["sessions", "content", "execution", "memory", "contacts"])
def test_migrations_make_the_tables_that_the_code_declares_each_with_a_tenant(stack, schema):
    service = Path(importlib.import_module(f"retinue.{schema}").__file__).parent
    tables = importlib.import_module(f"retinue.{schema}.tables")
    stack.sql(f"CREATE DATABASE fresh_{schema}")
    url = make_url(stack.endpoints["postgres"]).set("postgresql+psycopg", database=f"fresh_{schema}")
    versions = service / "migrations"
    scripts = ScriptDirectory(versions, version_locations=[versions], recursive_version_locations=True)
    known = {each.revision for each in scripts.walk_revisions()}
    assert revisions_in(versions) == (known, known - set(scripts.get_heads()))
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: migrate(url, schema, versions), range(3)))

    with create_engine(url, poolclass=NullPool).begin() as connection:
        options = {"include_schemas": True, "version_table_schema": schema}
        assert compare_metadata(MigrationContext.configure(connection, opts=options), tables.metadata) == []
        connection.exec_driver_sql(
            f"UPDATE {schema}.alembic_version SET version_num = 'from a later release'"
        )
    assert all(not table.c.tenant.nullable for table in tables.metadata.tables.values())
    migrate(url, schema, versions)
