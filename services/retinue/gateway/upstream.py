"""The services, called with the token of the request that is being answered. The gateway has none."""

from contextvars import ContextVar
from typing import Annotated

from fastapi import Depends, Request

from retinue.clients.client import AsyncClient
from retinue.clients.connection import Connection
from retinue.runtime.host import Host

TOKEN: ContextVar[str] = ContextVar("token")
# Once a message is accepted, an error would only make its sender send it again.
FOLLOWING_SECONDS = 600


class Upstream:
    def __init__(self, host: Host) -> None:
        addresses, patience = host.settings.services, host.settings.gateway.patience_seconds
        self.connections = {
            role: host.own(Connection(each, TOKEN.get, patience, host.tls, paced=False))
            for role, each in addresses
        }
        self.patient = host.own(Connection(addresses.sessions, TOKEN.get, FOLLOWING_SECONDS, host.tls))


async def _services(request: Request) -> AsyncClient:
    return AsyncClient.over(request.app.state.upstream.connections, request.state.caller.tenant)


async def _follower(request: Request) -> AsyncClient:
    upstream: Upstream = request.app.state.upstream
    return AsyncClient.over(
        upstream.connections | {"sessions": upstream.patient}, request.state.caller.tenant
    )


Services = Annotated[AsyncClient, Depends(_services)]
Follower = Annotated[AsyncClient, Depends(_follower)]
"""For following a turn, which is worth waiting out a restart."""
