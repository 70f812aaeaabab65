"""A gateway on one person's machine, for an installation of which they know only the gRPC address.

It has only the console and the Connect routes. Their token stays in this process, and the page gets a key
that lasts as long as the process does.
"""

import secrets
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import uvicorn
from fastapi import FastAPI

from retinue.clients.connection import Connection
from retinue.clients.discovery import LOCAL_SUBJECT, discover
from retinue.core.errors import FailedPrecondition, Unauthenticated
from retinue.gateway import errors
from retinue.gateway.connect import server
from retinue.gateway.console import routes
from retinue.runtime.auth.caller import Caller
from retinue.runtime.settings import Settings

HOST = "127.0.0.1"
_OTHER_ROLES = ("content", "execution", "memory", "contacts")
_PATIENCE_SECONDS = 2


class _Key:
    """Admits the page's calls, in place of the gateway's check of tokens and its rate limit."""

    def __init__(self, tenant: str) -> None:
        self.secret, self._tenant = secrets.token_urlsafe(24), tenant

    async def check(self, token: str, tenant: str) -> Caller:
        if not secrets.compare_digest(token.encode(), self.secret.encode()):
            raise Unauthenticated("open the whole address that the command printed", "NO_KEY")
        return Caller(LOCAL_SUBJECT, self._tenant, frozenset())

    def admit(self, caller: Caller) -> None:
        """The services apply their own limits."""


async def serve(port: int, on_listening: Callable[[str, str], None]) -> None:
    """Runs until Ctrl-C. `on_listening` gets the origin and the key."""
    target = discover(None, None, None, dict.fromkeys(_OTHER_ROLES))
    api, key = FastAPI(openapi_url=None), _Key(target.tenant)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(_listen(port))
        connections = {
            role: await stack.enter_async_context(
                aclosing(Connection(address, target.token, _PATIENCE_SECONDS, target.tls))
            )
            for role, address in target.addresses.items()
        }
        api.state.tokens = api.state.rate = key
        api.state.upstream = SimpleNamespace(connections=connections)
        errors.install(api)
        server.install(api)
        routes.install(api, Settings.model_construct())
        on_listening(f"http://{HOST}:{listener.getsockname()[1]}", key.secret)
        # A stream of events may never end, so a shutdown does not wait for it.
        config = uvicorn.Config(
            api, log_level="critical", lifespan="off", ws="none", timeout_graceful_shutdown=0
        )
        await uvicorn.Server(config).serve([listener])


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port))
    except OSError:
        raise FailedPrecondition(f"cannot listen on {HOST}:{port}; give another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
