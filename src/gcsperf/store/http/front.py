"""Turns each HTTP request into a Request, and takes it through the service to its handler."""

import contextlib
import json
import re
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NamedTuple, NoReturn
from xml.sax.saxutils import escape

from aiohttp import ClientError, web

from gcsperf.service.request import Request
from gcsperf.store import ADMIN_HEADER, CALLER_HEADER, errors
from gcsperf.store.buckets import Buckets
from gcsperf.store.content import Content
from gcsperf.store.errors import ApiError, parsing
from gcsperf.store.exchange import Exchange
from gcsperf.store.http import identities, paths, query
from gcsperf.store.http.connections import HttpProtocol
from gcsperf.store.service import Block, Service

PIECE = 2**18
_AGENT = re.compile(r"^[A-Za-z_-]{0,40}")
_GCSFS = "python-gcsfs"
_PLAIN_GCSFS = (
    "gcsfs was given the store's plain address, where it sends no batch and asks for no layout; "
    "give it no endpoint_url, and it runs as in production"
)
_OF_A_CUSTOMERS_KEY = ("x-goog-encryption-key", "x-goog-copy-source-encryption-key")
_XML_CODES = {
    404: "NoSuchKey",
    412: "PreconditionFailed",
    416: "InvalidRange",
    500: "InternalError",
    501: "NotImplemented",
}


class Call(Exchange):
    """What a handler is given: the HTTP request, and the ways to move a body."""

    def __init__(self, http: web.Request, request: Request, block: Block) -> None:
        super().__init__(request, block)
        self.http = http
        self.query = http.query
        self.headers = http.headers
        self.path_parts = http.match_info
        self._head_of_body = b""

    async def read_ahead(self) -> bytes:
        """Returns the start of the body, which `receive` still gives afterwards."""
        with self.clock.transfer(self.request):
            while len(self._head_of_body) < identities.HEAD and not self.http.content.at_eof():
                self._head_of_body += await self.http.content.readany()
        return self._head_of_body

    async def receive(self) -> AsyncIterator[bytes]:
        with self.clock.transfer(self.request) as pace:
            head = self._head_of_body
            self._head_of_body = b""
            while piece := head or await self.http.content.readany():
                head = b""
                if self.request.kind == "upload":
                    self.request.size += len(piece)
                await pace(len(piece))
                yield piece

    async def receive_content(self) -> Content:
        content = Content()
        async for piece in self.receive():
            content.append(piece)
        return content

    async def receive_bytes(self) -> bytes:
        return b"".join([piece async for piece in self.receive()])

    async def receive_json(self) -> dict[str, Any]:
        """Returns the body as a JSON object. An empty body reads as an empty object."""
        body = await self.receive_bytes()
        with parsing("JSON in the body"):
            return dict(json.loads(body or "{}") or {})

    async def send(
        self,
        status: int,
        headers: Mapping[str, str],
        size: int,
        pieces: AsyncIterable[bytes | memoryview],
    ) -> web.StreamResponse:
        """Sends the answer to a download."""
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = size
        if self.http.method == "HEAD":
            return response
        request = self.request
        request.status = status
        request.size = size
        paths.note_range(request, headers.get("Content-Range", ""))
        if request.fault.is_reset:
            request.size //= 2
        await self.hold()
        await response.prepare(self.http)
        left_until_reset = size // 2 if request.fault.is_reset else size + 1
        with self.clock.transfer(request) as pace:
            async for piece in pieces:
                for start in range(0, len(piece), PIECE):
                    part = piece[start : start + PIECE]
                    await pace(len(part))
                    await response.write(part[:left_until_reset])
                    left_until_reset -= len(part)
                    if left_until_reset <= 0:
                        self.reset()
        return response

    def reset(self) -> NoReturn:
        # Not abort(), which would drop as much of what was written as happens to be unsent.
        if self.http.transport:
            self.http.transport.close()
        raise ConnectionResetError


Handler = Callable[[Call], Awaitable[web.StreamResponse]]


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler


class Front:
    """Takes each HTTP request through the service to the handler of its route."""

    def __init__(self, service: Service, buckets: Buckets) -> None:
        self._service = service
        self._buckets = buckets
        self._identities = identities.Identities()

    def routes(self, routes: list[Route]) -> list[web.RouteDef]:
        """Returns the routes for aiohttp. Whatever none of them takes is refused."""
        every = [*routes, Route("*", "/{anything:.*}", _not_implemented)]
        return [web.route(method, path, self._wrap(handler)) for method, path, handler in every]

    def _wrap(self, handler: Handler) -> Callable[[web.Request], Awaitable[web.StreamResponse]]:
        async def handle(http: web.Request) -> web.StreamResponse:
            protocol = http.protocol
            assert isinstance(protocol, HttpProtocol)
            request = protocol.current = _describe(http, protocol)
            block = self._service.admit(request, is_ours=ADMIN_HEADER in http.headers)
            try:
                call = Call(http, request, block)
                agent = _AGENT.findall(http.headers.get("User-Agent", ""))[0]
                block.agents.add(agent)
                if not http.secure and agent == _GCSFS:
                    block.warning = _PLAIN_GCSFS
                is_refused = request.kind == "upload" and self._is_zonal(request.bucket)
                if block.clock.is_bad_day:
                    with contextlib.suppress(ConnectionError):  # The handler meets it again.
                        self._identities.settle(request, http, await call.read_ahead())
                answer = await _answer(call, self._refuse_upload if is_refused else handler)
                if block.clock.is_bad_day:
                    self._identities.note_answer(request, answer)
                request.status = request.status or answer.status
                await call.hold()
                return answer
            finally:
                self._service.dismiss(request, block)

        return handle

    def _is_zonal(self, bucket: str) -> bool:
        known = self._buckets.by_name.get(bucket)
        return (known.type if known else self._buckets.type).is_zonal

    async def _refuse_upload(self, call: Call) -> web.StreamResponse:
        await call.http.release()
        raise ApiError(400, "This bucket requires appendable objects, which only gRPC writes.")


def _describe(http: web.Request, protocol: HttpProtocol) -> Request:
    byte_range = http.headers.get("Range", "")
    request = paths.parse(http.method, http.rel_url.raw_path, http.query, byte_range)
    target = http.raw_path.partition("&tensorstore=")[0]  # What follows that is random.
    request.identity = f"{http.method} {target} {byte_range}"
    # The answer corrects this, but a retry must be known by it before.
    if first := re.match(r"bytes[= ](\d+)-", byte_range or http.headers.get("Content-Range", "")):
        request.offset = int(first[1])
    request.connection = protocol.connection
    request.caller = http.headers.get(CALLER_HEADER, "[]")
    return request


async def _answer(call: Call, handler: Handler) -> web.StreamResponse:
    try:
        await call.clock.arrive(call.request)
        fault = call.request.fault
        if fault.status or (fault.is_reset and call.request.kind != "download"):
            await _fail(call, handler)
        query.check(call.query)
        if any(header in call.headers for header in _OF_A_CUSTOMERS_KEY):
            raise errors.not_implemented("customer-supplied encryption keys")
        if call.headers.get("Content-Encoding") == "gzip" and paths.is_json_api(call.http.path):
            raise errors.not_implemented("compressed request bodies")
        return await handler(call)
    except ApiError as error:
        return _refusal(call, error)
    except (ConnectionError, ClientError):  # The client has gone, or the store behind this one.
        return web.Response(status=502)
    except Exception as error:
        return _refusal(call, errors.internal(error))


async def _fail(call: Call, handler: Handler) -> NoReturn:
    fault = call.request.fault
    if fault.takes_effect:
        with contextlib.suppress(ApiError):
            await handler(call)
    async for _ in call.receive():
        pass
    if fault.status:
        raise errors.injected(fault.status)
    if not fault.takes_effect:
        call.request.size //= 2
    await call.hold()
    call.reset()


async def _not_implemented(call: Call) -> web.StreamResponse:
    raise errors.not_implemented(f"{call.http.method} {call.http.rel_url.raw_path}")


def _refusal(call: Call, error: ApiError) -> web.Response:
    if error.status == 304:
        return web.Response(status=304)
    if paths.is_json_api(call.http.path):
        return web.json_response(error_as_json(error), status=error.http_status)
    code = error.code or _XML_CODES.get(error.status, "InvalidArgument")
    text = f"<Error><Code>{code}</Code><Message>{escape(str(error))}</Message></Error>"
    return web.Response(status=error.http_status, text=text, content_type="application/xml")


def error_as_json(error: ApiError) -> dict[str, Any]:
    message = {"message": str(error)}
    return {"error": {"code": error.http_status, **message, "errors": [message]}}
