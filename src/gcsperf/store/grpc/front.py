"""Turns gRPC calls into Requests. A stream makes one for its opening and one for each step."""

import asyncio
import contextlib
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

from google.protobuf.unknown_fields import UnknownFieldSet
from grpclib import const, server
from grpclib.encoding.base import CodecBase
from grpclib.exceptions import GRPCError, StreamTerminatedError

from gcsperf.service.request import Connection, Request
from gcsperf.store import ADMIN_HEADER, CALLER_FIELD, errors
from gcsperf.store.buckets import Buckets
from gcsperf.store.errors import ApiError
from gcsperf.store.exchange import Exchange
from gcsperf.store.service import Service

# Each module has CALLS, a handler for each method.
_MODULES = {
    "google.storage.v2.Storage": "gcsperf.store.grpc.objects",
    "google.storage.control.v2.StorageControl": "gcsperf.store.grpc.control",
    "google.longrunning.Operations": "gcsperf.store.grpc.control",
}
_STATUS_OF_HTTP = {
    304: const.Status.FAILED_PRECONDITION,
    400: const.Status.INVALID_ARGUMENT,
    401: const.Status.UNAUTHENTICATED,
    403: const.Status.PERMISSION_DENIED,
    404: const.Status.NOT_FOUND,
    408: const.Status.DEADLINE_EXCEEDED,
    409: const.Status.ALREADY_EXISTS,
    412: const.Status.FAILED_PRECONDITION,
    416: const.Status.OUT_OF_RANGE,
    429: const.Status.RESOURCE_EXHAUSTED,
    501: const.Status.UNIMPLEMENTED,
    502: const.Status.UNAVAILABLE,
    503: const.Status.UNAVAILABLE,
    504: const.Status.DEADLINE_EXCEEDED,
}


class Call:
    """What a handler is given: the stream, and the way to make a Request of a step in it."""

    def __init__(self, front: "Front", method: str, stream: Any) -> None:
        self.service = front.service
        self.buckets = front.buckets
        self.method = method
        self.caller = "[]"
        """The caller that the last message named."""
        self._connection = front.connection
        self._stream = stream
        self._sending = asyncio.Lock()

    async def receive(self, kind: Any) -> Any:
        """Returns the next message, as that proto-plus class, or None after the client's last."""
        data = await self._stream.recv_message()
        if data is None:
            return None
        message = (kind.pb() if hasattr(kind, "pb") else kind).FromString(data)
        common = getattr(message, "common_object_request_params", None)
        if common and common.encryption_key_bytes:
            raise errors.not_implemented("customer-supplied encryption keys")
        for field in UnknownFieldSet(message):
            if field.field_number == CALLER_FIELD:
                self.caller = field.data.decode(errors="replace")
        return message

    async def receive_first(self, kind: Any) -> Any:
        message = await self.receive(kind)
        if message is None:
            raise ApiError(400, "The call has no message.")
        return message

    async def send(self, message: Any) -> None:
        async with self._sending:  # The ranges of one stream are answered side by side.
            await self._stream.send_message(message.SerializeToString())

    @contextlib.asynccontextmanager
    async def step(self, request: Request, detail: object = "") -> AsyncIterator[Exchange]:
        """Surrounds the carrying out of one step. It ends when the step's answer is due."""
        request.identity = f"{self.method} {request.path} {detail}"
        request.connection = self._connection
        request.caller = self.caller
        block = self.service.admit(request, is_ours=ADMIN_HEADER.lower() in self._stream.metadata)
        exchange = Exchange(request, block)
        try:
            try:
                await block.clock.arrive(request)
                fault = request.fault
                is_failed = fault.status or (fault.is_reset and request.kind != "download")
                if is_failed and not fault.takes_effect:
                    raise errors.injected(fault.status or 503)
                yield exchange
                if is_failed:
                    raise errors.injected(fault.status or 503)
                request.status = 200
            except ApiError as error:
                request.status = error.status
                await exchange.hold()
                raise
            await exchange.hold()
        finally:
            self.service.dismiss(request, block)


Handler = Callable[[Call], Awaitable[None]]


class _Bytes(CodecBase):
    """A codec that passes bytes through, since handlers parse their own messages."""

    __content_subtype__ = "proto"

    def encode(self, message: Any, message_type: Any) -> Any:
        return message

    def decode(self, data: bytes, message_type: Any) -> Any:
        return data


class Front:
    """Serves the gRPC calls of one connection."""

    def __init__(
        self, service: Service, buckets: Buckets, connection: Connection, is_proxy: bool
    ) -> None:
        """With `is_proxy` the objects are in fake-gcs-server, out of this front's reach."""
        self._is_proxy = is_proxy
        self.service = service
        self.buckets = buckets
        self.connection = connection

    def protocol(self) -> asyncio.Protocol:
        served: Any = server.Server([], codec=_Bytes())
        served._mapping = self  # grpclib would refuse a call that it lacks without naming it.
        return served._protocol_factory()  # type: ignore[no-any-return]

    def get(self, path: str) -> const.Handler:
        """Gives grpclib the handler of a call. On the wire a unary call is a stream too."""

        async def handle(stream: Any) -> None:
            service, _, method = path.lstrip("/").partition("/")
            is_served = not self._is_proxy or method == "GetStorageLayout"
            try:
                await _handler(service, method, is_served)(Call(self, method, stream))
            except ApiError as error:
                raise _as_grpc(error) from None
            except (StreamTerminatedError, TimeoutError):  # The client has gone.
                raise
            except Exception as error:
                raise _as_grpc(errors.internal(error)) from None

        return const.Handler(handle, const.Cardinality.STREAM_STREAM, bytes, bytes)


def _handler(service: str, method: str, is_served: bool) -> Handler:
    lacking = f"the gRPC call {service}.{method}"
    calls = {}
    try:
        if is_served and service in _MODULES:
            calls = importlib.import_module(_MODULES[service]).CALLS
    except ImportError as error:
        lacking += f" without {error.name}, which comes with a current gcsfs"

    async def not_implemented(call: Call) -> None:
        async with call.step(Request("other", name=method)):
            raise errors.not_implemented(lacking)

    return calls.get(method, not_implemented)  # type: ignore[no-any-return]


def _as_grpc(error: ApiError) -> GRPCError:
    return GRPCError(_STATUS_OF_HTTP.get(error.status, const.Status.INTERNAL), str(error))


def bucket_name(resource: str) -> str:
    """Returns NAME from `projects/_/buckets/NAME`, whatever follows that."""
    with errors.parsing("name of the bucket"):
        return resource.split("/")[3]
