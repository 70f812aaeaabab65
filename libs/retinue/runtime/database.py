"""A service's connections to PostgreSQL."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from sqlalchemy import URL, Column, DateTime, Text, exc, func, make_url
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from retinue.core.errors import InvalidArgument, Unavailable
from retinue.core.text import one_line
from retinue.runtime import settings

CONNECT_ARGUMENTS = {"connect_timeout": 5}
PASSING_FAULTS = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError, psycopg.OperationalError)


def url_of(config: settings.Database) -> URL:
    try:
        return make_url(config.url.get_secret_value() if config.url else "").set("postgresql+psycopg")
    except (exc.ArgumentError, ValueError):
        message = "set database.url (RETINUE_DATABASE__URL) to postgresql://user:password@host/name"
        raise InvalidArgument(message, "INVALID_SETTING") from None


def unavailable(error: Exception) -> Unavailable:
    cause = one_line(str(getattr(error, "orig", error)), 200)
    return Unavailable(f"the database is unavailable: {cause}", "DATABASE_UNAVAILABLE")


def tenant_column(*, primary_key: bool = False) -> Column[str]:
    return Column("tenant", Text, nullable=False, primary_key=primary_key)


def time_column(name: str) -> Column[Any]:
    return Column(name, DateTime(timezone=True), nullable=False, server_default=func.now())


class Database:
    def __init__(self, config: settings.Database) -> None:
        self.url = url_of(config)
        self._engine = create_async_engine(
            self.url,
            pool_size=config.pool_size,
            max_overflow=0,
            hide_parameters=True,
            connect_args=CONNECT_ARGUMENTS,
        )
        self._autocommit = self._engine.execution_options(isolation_level="AUTOCOMMIT")

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[AsyncConnection]:
        try:
            async with self._engine.begin() as connection:
                yield connection
        except PASSING_FAULTS as error:
            raise await self._lost(error) from error

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[AsyncConnection]:
        """Each statement commits by itself."""
        try:
            async with self._autocommit.connect() as connection:
                yield connection
        except PASSING_FAULTS as error:
            raise await self._lost(error) from error

    async def aclose(self) -> None:
        await self._engine.dispose()

    async def _lost(self, error: Exception) -> Unavailable:
        # The idle connections are as dead as this one. SQLAlchemy knows that only of errors that it has seen.
        if isinstance(error, psycopg.OperationalError):
            await self._engine.dispose()
        return unavailable(error)
