"""The front that every request passes: it counts, delays and paces."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Mapping

from aiohttp import web
from aiohttp.typedefs import Handler

from gcsperf.settings import Network
from gcsperf.store import CONTROL
from gcsperf.store.kinds import empty_counts, kind_of
from gcsperf.store.objects import ApiError

PIECE = 2**18
QUIET = 0.02  # No request for this long means that the clients have stopped.
LONGEST_DRAIN = 10


class Pacer:
    """Holds one stream to a rate. Deadlines are absolute, so a late wake-up is made good."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._due = time.monotonic()

    async def pass_bytes(self, size: int) -> None:
        if self._rate:
            self._due += size / self._rate
            # The event loop rounds a sleep up to a millisecond.
            if (ahead := self._due - time.monotonic()) > 0.0005:
                await asyncio.sleep(ahead - 0.0005)


class Wire:
    def __init__(self, network: Network) -> None:
        self.network = network
        self.counts = empty_counts()
        self._in_flight = 0
        self._last_seen = 0.0

    async def drain(self) -> None:
        """Wait for the prefetches and cancelled races that outlive the call that began them."""
        began = self._last_seen = time.monotonic()
        while time.monotonic() - began < LONGEST_DRAIN:
            if not self._in_flight and time.monotonic() - self._last_seen >= QUIET:
                return
            await asyncio.sleep(QUIET / 4)

    @web.middleware
    async def middleware(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path.startswith(CONTROL):
            return await handler(request)
        kind = request["kind"] = kind_of(request.method, request.rel_url.raw_path, request.query)
        self._in_flight += 1
        try:
            self.counts[kind] += 1
            self.counts["ranged"] += kind == "download" and "Range" in request.headers
            if self.network.latency:
                await asyncio.sleep(self.network.latency)
            return await handler(request)
        except ApiError as error:
            return web.json_response(error.as_json(), status=error.status)
        except (ValueError, KeyError) as error:
            return web.json_response(ApiError(400, f"Invalid: {error!r}").as_json(), status=400)
        except ConnectionError:
            return web.Response(status=499)  # The client has gone; nobody reads this.
        finally:
            self._in_flight -= 1
            self._last_seen = time.monotonic()

    async def receive(self, request: web.Request) -> AsyncIterator[bytes]:
        pacer = Pacer(self.network.write_rate)
        async for piece in request.content.iter_any():
            if request["kind"] == "upload":
                self.counts["bytes_up"] += len(piece)
            await pacer.pass_bytes(len(piece))
            yield piece

    async def receive_all(self, request: web.Request) -> bytes:
        return b"".join([piece async for piece in self.receive(request)])

    async def send(
        self,
        request: web.Request,
        status: int,
        headers: Mapping[str, str],
        size: int,
        pieces: Iterable[memoryview],
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = size
        if request.method == "HEAD":
            return response
        # Counted as promised, not as sent: how far a cancelled read got is a race.
        self.counts["bytes_down"] += size
        await response.prepare(request)
        pacer = Pacer(self.network.read_rate)
        for piece in pieces:
            for start in range(0, len(piece), PIECE):
                part = piece[start : start + PIECE]
                await pacer.pass_bytes(len(part))
                await response.write(part)
        return response
