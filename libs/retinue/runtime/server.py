"""The gRPC server. Every call but health passes one guard: token, scope, size, validation, error mapping."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any, NoReturn

import grpc
import protovalidate
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from retinue.api.common.v1 import auth_pb2
from retinue.core.errors import (
    FailedPrecondition,
    InvalidArgument,
    ResourceExhausted,
    RetinueError,
    Unauthenticated,
)
from retinue.runtime.statuses import to_status
from retinue.runtime.tokens import TENANT_HEADER, Caller, Tokens

MAX_REQUEST_BYTES = 16 * 2**20
_OPTIONS = (
    # Twice the limit, so that most oversized requests get our own explanation.
    ("grpc.max_receive_message_length", 2 * MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 5000),
    ("grpc.keepalive_time_ms", 60_000),
)
_ANY_SCOPE = ("*",)
_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}
Context = grpc.aio.ServicerContext[bytes, bytes]
log = logging.getLogger(__name__)


class Server:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._server = grpc.aio.server(options=_OPTIONS)
        self._health = health.aio.HealthServicer()
        self._names: list[str] = []

    def add(self, service: ServiceDescriptor, *handlers: object, scopes: Sequence[str] = ()) -> None:
        """Serve `service` by the methods of `handlers`, which take the request and the `Caller`."""
        guarded = {}
        for method in service.methods:
            (handle,) = (getattr(each, method.name) for each in handlers if hasattr(each, method.name))
            guarded[method.name] = _Guard(self._tokens, method, handle, scopes).handler()
        generic = grpc.method_handlers_generic_handler(service.full_name, guarded)
        self._server.add_generic_rpc_handlers([generic])
        self._names.append(service.full_name)

    async def start(self, address: str) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        for name in self._names:
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        mirror = reflection.aio.ReflectionServicer([*self._names, health.SERVICE_NAME])
        service: Any = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"]
        self.add(service, mirror, scopes=_ANY_SCOPE)
        try:
            self._server.add_insecure_port(address)
        except RuntimeError:
            message = f"cannot listen on {address}; free that port or set server.listen"
            raise FailedPrecondition(message, "CANNOT_LISTEN") from None
        await self._server.start()

    async def stop(self, grace: float) -> None:
        await self._health.enter_graceful_shutdown()
        await self._server.stop(grace)


class _Guard:
    """Stands between the wire and one RPC's handler."""

    def __init__(
        self, tokens: Tokens, method: MethodDescriptor, handle: Callable[..., Any], scopes: Sequence[str]
    ) -> None:
        self._tokens, self._method, self._handle = tokens, method, handle
        self._scopes = scopes or list(method.GetOptions().Extensions[auth_pb2.scopes])
        self._request_type = GetMessageClass(method.input_type)

    def handler(self) -> Any:
        answer = self._stream if self._method.server_streaming else self._single
        return _HANDLERS[self._method.client_streaming, self._method.server_streaming](answer)

    async def _single(self, wire: Any, context: Context) -> bytes:
        try:
            response: Message = await self._call(wire, await self._caller(context))
        except Exception as error:
            await self._abort(error, context)
        return response.SerializeToString()

    async def _stream(self, wire: Any, context: Context) -> AsyncIterator[bytes]:
        try:
            async for response in self._call(wire, await self._caller(context)):
                yield response.SerializeToString()
        except Exception as error:
            await self._abort(error, context)

    def _call(self, wire: Any, caller: Caller) -> Any:
        if self._method.client_streaming:
            return self._handle((self._parse(piece) async for piece in wire), caller)
        return self._handle(self._parse(wire), caller)

    async def _caller(self, context: Context) -> Caller:
        headers = {key: str(value) for key, value in context.invocation_metadata() or ()}
        scheme, _, token = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not token.strip():
            message = "send the header `authorization: Bearer TOKEN`; `retinue token create` prints a token"
            raise Unauthenticated(message, "NO_TOKEN")
        caller = await self._tokens.check(token.strip(), headers.get(TENANT_HEADER, ""))
        caller.require(*self._scopes)
        return caller

    def _parse(self, wire: bytes) -> Message:
        if len(wire) > MAX_REQUEST_BYTES:
            message = f"the request has {len(wire):,} bytes, over the limit of 16 MiB; use PutContent"
            raise ResourceExhausted(message, "REQUEST_TOO_LARGE")
        try:
            request = self._request_type.FromString(wire)
            protovalidate.validate(request)
        except DecodeError:
            message = f"the request is not a {self._method.input_type.name}, or a string in it is not UTF-8"
            raise InvalidArgument(message, "INVALID_REQUEST") from None
        except protovalidate.ValidationError as error:
            raise InvalidArgument(str(error), "INVALID_REQUEST") from None
        return request

    async def _abort(self, error: Exception, context: Context) -> NoReturn:
        if not isinstance(error, RetinueError):
            log.error("%s failed", self._method.full_name, exc_info=error)
            error = RetinueError(
                f"{self._method.name} hit a bug in Retinue; the server's log has the details"
            )
        await context.abort(*to_status(error))
