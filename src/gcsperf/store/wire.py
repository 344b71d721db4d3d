"""The front that every request passes: it counts, delays and paces."""

import asyncio
import select
import selectors
import time
from collections.abc import AsyncIterable, AsyncIterator, Mapping
from typing import NoReturn

from aiohttp import ClientError, web
from aiohttp.typedefs import Handler

from gcsperf.network import Network
from gcsperf.store import ADMIN_HEADER, CONTROL
from gcsperf.store.faults import STALL_SECONDS, Faults
from gcsperf.store.kinds import empty_counts, kind_of
from gcsperf.store.objects import ApiError

PIECE = 2**18
QUIET = 0.02  # No request for this long means that the clients have stopped.
LONGEST_DRAIN = 10
LEAD_STEP, MOST_LEAD = 20e-6, 400e-6


class _PunctualSelector(selectors.DefaultSelector):
    """epoll rounds a wait up to a millisecond, a fifth of `lan`'s latency. select does not."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout and self.fileno() < 1024:
            select.select([self.fileno()], [], [], timeout)
            timeout = 0
        return super().select(timeout)


def punctual_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(_PunctualSelector())


class Pacer:
    """Holds one stream to a rate. Deadlines are absolute, so a late wake-up is made good."""

    def __init__(self, rate: float) -> None:
        self._rate = rate
        self._due = time.monotonic()

    async def pass_bytes(self, size: int) -> None:
        if self._rate:
            self._due += size / self._rate
            if (ahead := self._due - time.monotonic()) > 0:
                await asyncio.sleep(ahead)


class Wire:
    def __init__(self, network: Network, faults: Faults) -> None:
        self.network = network
        self._faults = faults
        self.counts = empty_counts()
        self._in_flight = 0
        self._last_seen = 0.0
        self._lead = 0.0

    async def _wait(self, delay: float) -> None:
        """A sleeping process wakes late, so set the alarm early by the usual amount."""
        due = time.monotonic() + delay
        await asyncio.sleep(delay - self._lead)
        step = LEAD_STEP if time.monotonic() > due else -LEAD_STEP
        self._lead = min(max(self._lead + step, 0), MOST_LEAD)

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
        fault = request["fault"] = self._faults.draw()
        is_failing = fault not in (None, "stall")
        counts = empty_counts() if ADMIN_HEADER in request.headers else self.counts
        # A request that fails counts as a retry and as nothing else.
        if is_failing:
            counts["retries"] += 1
            counts = empty_counts()
        request["counts"] = counts
        counts[kind] += 1
        if kind == "download" and "Range" in request.headers:
            counts["ranged"] += 1
        self._in_flight += 1
        try:
            if delay := self.network.latency + (STALL_SECONDS if fault == "stall" else 0):
                await self._wait(delay)
            if fault and fault.isdigit():
                await request.release()
                raise ApiError(int(fault), "A fault that the store was asked to inject.")
            if fault == "reset" and kind != "download":
                await request.content.readany()
                _reset(request)
            return await handler(request)
        except ApiError as error:
            return web.json_response(error.as_json(), status=error.status)
        except (ValueError, KeyError) as error:
            return web.json_response(ApiError(400, f"Invalid: {error!r}").as_json(), status=400)
        except (ConnectionError, ClientError):  # The client has gone, or the store behind us.
            return web.Response(status=502)
        finally:
            self._in_flight -= 1
            self._last_seen = time.monotonic()

    async def receive(self, request: web.Request) -> AsyncIterator[bytes]:
        pacer = Pacer(self.network.write_rate)
        async for piece in request.content.iter_any():
            if request["kind"] == "upload":
                request["counts"]["bytes_up"] += len(piece)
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
        pieces: AsyncIterable[bytes | memoryview],
    ) -> web.StreamResponse:
        response = web.StreamResponse(status=status, headers=headers)
        response.content_length = size
        if request.method == "HEAD":
            return response
        # Counted as promised, not as sent: how far a cancelled read got is a race.
        request["counts"]["bytes_down"] += size
        await response.prepare(request)
        pacer, sent = Pacer(self.network.read_rate), 0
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


def _reset(request: web.Request) -> NoReturn:
    if request.transport:
        request.transport.abort()
    raise ConnectionResetError
