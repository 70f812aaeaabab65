"""The services, called with the token of the request that is being answered. The gateway has none."""

from contextvars import ContextVar
from typing import Annotated

import grpc
from fastapi import Depends, Request

from retinue.clients.connection import Connection
from retinue.runtime.host import Host

TOKEN: ContextVar[str] = ContextVar("token")


class Upstream:
    def __init__(self, host: Host) -> None:
        patience = host.settings.gateway.patience_seconds
        self._connections = {
            role: host.own(Connection(address, TOKEN.get, patience))
            for role, address in host.settings.services
        }

    def channel(self, role: str, tenant: str) -> grpc.aio.Channel:
        return self._connections[role].channel(tenant)


class _Services:
    def __init__(self, request: Request) -> None:
        self._request = request

    def channel(self, role: str) -> grpc.aio.Channel:
        """For a generated stub of that role."""
        upstream: Upstream = self._request.app.state.upstream
        return upstream.channel(role, self._request.state.caller.tenant)


async def _services(request: Request) -> _Services:
    return _Services(request)


Services = Annotated[_Services, Depends(_services)]
