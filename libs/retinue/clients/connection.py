"""A gRPC channel that signs calls, retries them through an outage, and raises typed errors."""

import asyncio
import math
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar, cast

import grpc
from google.protobuf.message import Message

from retinue.core.errors import Unavailable
from retinue.runtime.statuses import from_status
from retinue.runtime.tokens import TENANT_HEADER

T = TypeVar("T")
Headers = tuple[tuple[str, str], ...]
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 500),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
)
# A server that has never answered is more likely a wrong address or a stopped stack than an outage.
FIRST_CONTACT_SECONDS = 2


class Patience:
    """Paces the retries of one call, and says when to give up."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._since: float | None = None
        self._pause = 0.05

    async def wait_out(self, error: Unavailable) -> None:
        self._since = self._since or time.monotonic()
        if time.monotonic() - self._since >= self._seconds:
            raise error
        await asyncio.sleep(self._pause)
        self._pause = min(2 * self._pause, 0.5)


class Connection:
    def __init__(self, address: str, token: Callable[[], str], patience: float) -> None:
        self.address = address
        self._token, self.patience_seconds = token, patience
        self._channel = grpc.aio.insecure_channel(address, _OPTIONS)
        self._uploads: grpc.Channel | None = None
        self._answered = False

    def channel(self, tenant: str = "") -> grpc.aio.Channel:
        """For a generated stub. Calls that stream their answer are not retried, since only the caller
        knows where to resume; calls that stream their request need an iterable that can be read again."""
        return cast(grpc.aio.Channel, _TenantChannel(self, tenant))

    def patience(self) -> Patience:
        return Patience(min(self.patience_seconds, math.inf if self._answered else FIRST_CONTACT_SECONDS))

    async def retrying(self, call: Callable[[], Awaitable[T]]) -> T:
        patience = self.patience()
        while True:
            try:
                return await call()
            except Unavailable as error:
                await patience.wait_out(error)

    async def aclose(self) -> None:
        await self._channel.close()
        if self._uploads:
            self._uploads.close()

    async def call(
        self, tenant: str, method: Callable[..., Any], request: Message | Iterable[Message]
    ) -> Any:
        if isinstance(request, Message) and getattr(request, "request_id", None) == "":
            # An id makes the retries safe. It goes on a copy, so the caller can send the original anew.
            request = type(request).FromString(request.SerializeToString())
            request.request_id = secrets.token_hex(16)  # type: ignore[attr-defined]

        send: Callable[..., Awaitable[Any]] = self._send if isinstance(request, Message) else self._upload

        async def once() -> Any:
            try:
                response = await send(method, request, self._headers(tenant))
            except grpc.RpcError as error:
                raise self._translated(error) from None
            self._answered = True
            return response

        return await self.retrying(once)

    async def stream(self, tenant: str, method: Callable[..., Any], request: Message) -> AsyncIterator[Any]:
        call = method(self._channel)(request, metadata=self._headers(tenant))
        try:
            async for response in call:
                self._answered = True
                yield response
        except grpc.aio.AioRpcError as error:
            raise self._translated(error) from None
        finally:
            call.cancel()

    async def _send(self, method: Callable[..., Any], request: Message, headers: Headers) -> Any:
        return await method(self._channel)(request, metadata=headers)

    async def _upload(self, method: Callable[..., Any], pieces: Iterable[Message], headers: Headers) -> Any:
        """On a blocking channel, since the asyncio one turns a refusal in mid-upload into a bare INTERNAL."""
        self._uploads = self._uploads or grpc.insecure_channel(self.address, _OPTIONS)
        call, done, loop = (
            method(self._uploads).future(iter(pieces), metadata=headers),
            asyncio.Event(),
            asyncio.get_running_loop(),
        )
        call.add_done_callback(lambda _: loop.call_soon_threadsafe(done.set))
        try:
            await done.wait()
            return call.result()
        finally:
            call.cancel()

    def _headers(self, tenant: str) -> Headers:
        bearer = ("authorization", f"Bearer {self._token()}")
        return (bearer, (TENANT_HEADER, tenant)) if tenant else (bearer,)

    def _translated(self, error: grpc.RpcError) -> Exception:
        translated = from_status(error, self.address)
        self._answered |= translated.reason != "UNREACHABLE"
        return translated


class _TenantChannel:
    def __init__(self, connection: Connection, tenant: str) -> None:
        self._connection, self._tenant = connection, tenant

    def __getattr__(self, shape: str) -> Callable[..., Any]:
        """`shape` is what a stub asks its channel for: `unary_unary`, `unary_stream` or `stream_unary`."""
        send = self._connection.stream if shape.endswith("_stream") else self._connection.call

        def bind(path: str, **codecs: Any) -> Callable[..., Any]:
            return partial(send, self._tenant, lambda channel: getattr(channel, shape)(path, **codecs))

        return bind
