"""The front that every request passes: it counts, and delays it on one clock or the other."""

import asyncio
import contextlib
import itertools
import time
import weakref
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from typing import NoReturn

from aiohttp import ClientError, web
from aiohttp.typedefs import Handler

from gcsperf.network import Network, modelled, parse_network
from gcsperf.store import ADMIN_HEADER, CONTROL, query
from gcsperf.store.control import Start, Tally
from gcsperf.store.faults import STALL_SECONDS, Faults
from gcsperf.store.kinds import empty_counts, kind_of
from gcsperf.store.loop import Loop
from gcsperf.store.objects import ApiError
from gcsperf.store.recorder import Recorder
from gcsperf.store.shaping import Shaper
from gcsperf.store.spans import COMPUTE, Span, Trace
from gcsperf.store.virtual import VirtualClock

PIECE = 2**18
QUIET = 0.02  # No request for this long means that the clients have stopped.
LONGEST_DRAIN = 10


class Wire:
    def __init__(self, idle: Network, faults: Faults, recorder: Recorder | None = None) -> None:
        """Outside timed blocks the network is `idle`: set-up and proofs need not wait.

        The `recorder` too sees only what is outside them.
        """
        self.clock: VirtualClock | None = None
        self._idle = self._shaper = Shaper(idle)
        self._faults = faults
        self._counts = empty_counts()
        self._known_connections = weakref.WeakKeyDictionary["asyncio.Task[None]", int]()
        self._connection_numbers = itertools.count(1)
        self._idle_recorder = self._recorder = recorder
        self.trace = Trace()
        """Of the last block."""
        self.requests_seen = self._connections = self._in_flight = 0
        self._last_seen, self._network = 0.0, ""

    async def start(self, start: Start) -> None:
        self._stop_clock()
        if start.clocking:
            # Once to see the set-up's last requests out, and once more to begin at zero.
            await self._start_clock(start).settle()
            if self.clock and not self.clock.unclocked:
                self._start_clock(start)
            self._shaper = Shaper(Network())
        else:
            await self._drain()
            self._shaper = Shaper(parse_network(start.network))
        self._counts, self._connections = empty_counts(), 0
        self._recorder, self._network = Recorder() if start.is_traced else None, start.network

    async def stop(self) -> Tally:
        if clock := self.clock:
            await clock.settle()
        unclocked, was_abandoned = (clock.unclocked, clock.was_abandoned) if clock else ("", False)
        self._stop_clock()
        if not clock or unclocked:
            await self._drain()
        if self._recorder and self._recorder is not self._idle_recorder:
            self.trace = self._recorder.trace()
            if clock and not unclocked:
                self.trace.network, self.trace.seconds = self._network, clock.timeline.now
            self.trace.caveat = unclocked
        self._shaper, self._recorder = self._idle, self._idle_recorder
        return Tally(self._counts, self._connections, unclocked, was_abandoned)

    async def compute(self, seconds: float, request: web.Request) -> None:
        if self.clock and seconds:
            span = Span(COMPUTE, status=200)
            index = self._recorder.add(span, request) if self._recorder else -1
            await self.clock.sleep(seconds, span, index)

    def _start_clock(self, start: Start) -> VirtualClock:
        self._stop_clock()
        assert start.clocking is not None
        self.clock = VirtualClock(modelled(start.network), start.clocking)
        _loop().clocks.add(self.clock)
        return self.clock

    def _stop_clock(self) -> None:
        if self.clock:
            self.clock.give_up("the round has ended")
            _loop().clocks.discard(self.clock)
            self.clock = None

    async def _drain(self) -> None:
        """Wait for the prefetches and cancelled races that outlive the call that began them."""
        began = self._last_seen = time.monotonic()
        while time.monotonic() - began < LONGEST_DRAIN:
            if not self._in_flight and time.monotonic() - self._last_seen >= QUIET:
                return
            await asyncio.sleep(QUIET / 4)

    def busy(self) -> contextlib.AbstractContextManager[None]:
        return self.clock.busy() if self.clock else contextlib.nullcontext()

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(CONTROL):
            return await handler(request)
        self._admit(request)
        self._in_flight += 1
        if recorder := None if ADMIN_HEADER in request.headers else self._recorder:
            request["span"] = recorder.begin(request, self._known_connections[request.task])
        try:
            answer = await self._answer(request, handler)
            await self._hold(request, request["received"])
            if recorder:
                recorder.end(request["span"][0], request, answer)
            return answer
        finally:
            self._in_flight -= 1
            self._last_seen = time.monotonic()

    def _admit(self, request: web.Request) -> None:
        kind = request["kind"] = kind_of(request.method, request.rel_url.raw_path, request.query)
        fault = request["fault"] = self._faults.draw()
        is_ours = ADMIN_HEADER in request.headers
        request["clock"], request["received"] = None if is_ours else self.clock, 0
        request["is_first"] = request.task not in self._known_connections
        if request["is_first"] and not is_ours:
            self._known_connections[request.task] = next(self._connection_numbers)
            self._connections += 1
        if not is_ours:
            self.requests_seen += 1
        counts = empty_counts() if is_ours else self._counts
        if fault not in (None, "stall"):  # It counts as a retry and as nothing else.
            counts["retries"] += 1
            counts = empty_counts()
        request["counts"] = counts
        counts[kind] += 1
        if kind == "download" and "Range" in request.headers:
            counts["ranged"] += 1

    async def _answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        fault = request["fault"]
        try:
            stall = STALL_SECONDS if fault == "stall" and not request["clock"] else 0
            await self._shaper.delay(request["kind"], request["is_first"], stall)
            if fault and fault.isdigit():
                await request.release()
                raise ApiError(int(fault), "A fault that the store was asked to inject.")
            if fault == "reset" and request["kind"] != "download":
                await request.content.readany()
                _reset(request)
            if name := query.unknown(request.query):
                raise ApiError(501, f"This store does not implement the parameter {name}.")
            return await handler(request)
        except ApiError as error:
            return _refusal(request, error)
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
            route = f"{request.method} {request.rel_url.raw_path}"
            return _refusal(request, ApiError(501, f"This store does not implement {route}."))
        except web.HTTPException as error:
            return _refusal(request, ApiError(error.status, error.reason))
        except (ValueError, KeyError) as error:
            return _refusal(request, ApiError(400, f"Invalid: {error!r}"))
        except (ConnectionError, ClientError):  # The client has gone, or the store behind us.
            return web.Response(status=502)

    async def _hold(self, request: web.Request, size: int) -> None:
        if clock := request.pop("clock", None):
            await clock.hold(request, size, request["is_first"])

    async def receive(self, request: web.Request) -> AsyncIterator[bytes]:
        pacer = self._shaper.stream("upload")
        receiving = request["clock"].receiving if request.get("clock") else set()
        receiving.add(id(request))
        try:
            async for piece in request.content.iter_any():
                if request["kind"] == "upload":
                    request["counts"]["bytes_up"] += len(piece)
                    request["received"] += len(piece)
                await pacer.pass_bytes(len(piece))
                yield piece
        finally:
            receiving.discard(id(request))

    async def receive_all(self, request: web.Request) -> bytes:
        return b"".join([piece async for piece in self.receive(request)])

    async def send(
        self,
        request: web.Request,
        status: int,
        headers: Mapping[str, str],
        size: int,
        pieces: AsyncIterable[bytes | memoryview],
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = size
        if request.method == "HEAD":
            return response
        # Counted as promised, not as sent: how far a cancelled read got is a race.
        request["counts"]["bytes_down"] += size
        request["sent"] = size
        await self._hold(request, size)
        await response.prepare(request)
        pacer, sent = self._shaper.stream("download"), 0
        async for piece in pieces:
            for start in range(0, len(piece), PIECE):
                part = piece[start : start + PIECE]
                await pacer.pass_bytes(len(part))
                if request["fault"] == "reset" and sent + len(part) > size // 2:
                    await response.write(part[: size // 2 - sent])
                    _reset(request)
                await response.write(part)
                sent += len(part)
        return response


def _refusal(request: web.Request, error: ApiError) -> web.Response:
    if error.status == 304:
        return web.Response(status=304)
    if request.path.startswith(("/storage/", "/upload/", "/download/", "/batch/")):
        return web.json_response(error.as_json(), status=error.status)
    return web.Response(status=error.status, text=error.as_xml(), content_type="application/xml")


def _loop() -> Loop:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, Loop)
    return loop


def _reset(request: web.Request) -> NoReturn:
    if request.transport:
        request.transport.abort()
    raise ConnectionResetError
