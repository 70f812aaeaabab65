"""Bringing one service's schema up to date. Each service has its own Alembic history."""

import threading
from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import URL, NullPool, create_engine, func, select
from sqlalchemy.schema import CreateSchema

from retinue.runtime.database import CONNECT_ARGUMENTS, PASSING_FAULTS, unavailable

# Alembic keeps the running migration in module globals.
_ONE_AT_A_TIME = threading.Lock()


def migrate(url: URL, schema: str, versions: Path) -> None:
    config = Config()
    config.set_main_option("path_separator", "newline")
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    config.set_main_option("version_locations", str(versions).replace("%", "%%"))
    engine = create_engine(url, poolclass=NullPool, connect_args=CONNECT_ARGUMENTS)
    try:
        with _ONE_AT_A_TIME, engine.begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(func.hashtext(f"retinue.{schema}"))))
            connection.execute(CreateSchema(schema, if_not_exists=True))
            context = MigrationContext.configure(connection, opts={"version_table_schema": schema})
            known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
            # A revision that is unknown here comes from a later release, whose schema still serves this one.
            if context.get_current_revision() in {None, *known}:
                config.attributes.update(connection=connection, schema=schema)
                command.upgrade(config, "head")
    except PASSING_FAULTS as error:
        raise unavailable(error) from error
