"""What the roles in one process share, and the order in which it is closed."""

import asyncio
from collections.abc import Awaitable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeVar

from retinue.runtime.background import Background, until_available
from retinue.runtime.oidc import Issuer
from retinue.runtime.server import Server
from retinue.runtime.settings import Settings
from retinue.runtime.tokens import Tokens

# Not every role needs these, and they are slow to import.
if TYPE_CHECKING:
    from temporalio.client import Client

    from retinue.runtime.database import Database


class Closable(Protocol):
    def aclose(self) -> Awaitable[None]: ...


C = TypeVar("C", bound=Closable)


class Host:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.tokens = Tokens.of(
            settings.auth.key(), Issuer(settings.auth.oidc) if settings.auth.oidc else None
        )
        self.server = Server(self.tokens)
        self.stopping = asyncio.Event()
        """Set by a signal, or by a role that cannot go on."""
        self._resources = AsyncExitStack()
        self._callers = AsyncExitStack()
        self._temporal: asyncio.Task[Client] | None = None

    def own(self, resource: C) -> C:
        """Close `resource` once the server has stopped, in the reverse order of these calls."""
        self._resources.push_async_callback(resource.aclose)
        return resource

    def own_caller(self, resource: C) -> C:
        """Close `resource` while the server still answers it."""
        self._callers.push_async_callback(resource.aclose)
        return resource

    async def database(self, schema: str, migrations: Path) -> "Database":
        from retinue.runtime.database import Database
        from retinue.runtime.migrations import migrate

        database = self.own(Database(self.settings.database))
        await until_available(lambda: asyncio.to_thread(migrate, database.url, schema, migrations))
        return database

    async def temporal(self) -> "Client":
        """Waits for Temporal. The roles share one client, which lets a workflow start without a poll."""
        if self._temporal is None:
            from retinue.runtime.temporal import connect

            connecting = until_available(lambda: connect(self.settings.temporal))
            self._temporal = self.own(Background()).start(connecting)
        return await asyncio.shield(self._temporal)

    async def aclose(self) -> None:
        async with self._resources:
            try:
                await self._callers.aclose()
            finally:
                await self.server.stop(self.settings.server.drain_seconds)
