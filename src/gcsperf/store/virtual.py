"""The virtual clock. It holds every answer until all clients are asleep and the store has nothing
to do, then moves to the earliest one and releases it. docs/portable.md has the model."""

import asyncio
import contextlib
import fcntl
import struct
import time
from collections.abc import Callable, Iterator

from aiohttp import web

from gcsperf.network import Network
from gcsperf.store.control import Clocking
from gcsperf.store.spans import Span
from gcsperf.store.timeline import Timeline, Wait
from gcsperf.store.watcher import Watcher

SIOCOUTQNSD = 0x894B  # Asks a socket how many bytes it has yet to send.
# A body that stops moving is with the kernel, or with a client that waits for another answer.
STALLED = 0.05
SLOWEST_MACHINE = 6  # Real seconds for each CPU second of patience.


class VirtualClock:
    def __init__(self, network: Network, clocking: Clocking) -> None:
        self.timeline = Timeline(network)
        self.unclocked = ""
        self.was_abandoned = False
        self.receiving: set[object] = set()
        """Requests whose body is on its way."""
        self._patience = clocking.patience
        self._busy = self._releases = 0
        self._last_released = -1
        self._held: dict[str, tuple[web.Request, int]] = {}
        self._settling: list[asyncio.Future[None]] = []
        self._last_answered: web.Request | None = None
        self._awake_since: tuple[float, float] | None = None
        self._watcher = None
        try:
            self._watcher = Watcher(clocking.root)
        except OSError as error:
            self._cannot_watch(error)

    @property
    def is_waited_for(self) -> bool:
        return bool(self.timeline or self._settling) and not self._busy

    async def hold(self, request: web.Request, size: int, is_new_connection: bool) -> None:
        if self.unclocked:
            return
        path = request.raw_path.partition("&tensorstore=")[0]  # The rest is random.
        name = f"{request.method} {path} {request.headers.get('Range', '')}"
        if name in self._held and self._is_abandoned(*self._held[name]):
            return self.give_up("a client timed out by the real clock, and tried again")
        held = self._held[name] = (request, self._releases)
        wait = Wait(request["kind"], name, size, asyncio.get_running_loop().create_future())
        self.timeline.request(wait, is_new_connection)
        await self._wait(wait, *request.get("span", (Span(""), -1)))
        request["is_abandoned"] = request.transport is None
        self.was_abandoned |= self._is_abandoned(request, held[1] + 1)
        self._last_answered = request
        if self._held.get(name) is held:
            del self._held[name]

    async def _wait(self, wait: Wait, span: Span, index: int) -> None:
        # All were asleep until the last answer, so that answer is what this request waited for.
        wait.span, span.after = index, self._last_released if self._last_released < index else -1
        span.start = span.end = self.timeline.now
        await wait.waiter
        span.end = self.timeline.now

    def _is_abandoned(self, request: web.Request, releases: int) -> bool:
        """With no answer in between, only a real timer can have ended the client's wait."""
        return request.transport is None and releases == self._releases

    async def sleep(self, seconds: float, span: Span, index: int) -> None:
        if not self.unclocked:
            wait = Wait("", "", waiter=asyncio.get_running_loop().create_future())
            self.timeline.sleep(wait, seconds)
            await self._wait(wait, span, index)

    async def settle(self) -> None:
        """Until nothing is held and all are asleep: prefetches outlive the call that began them."""
        if not self.unclocked:
            self._settling.append(waiter := asyncio.get_running_loop().create_future())
            await waiter

    @contextlib.contextmanager
    def busy(self) -> Iterator[None]:
        """While the store itself waits for something, the clock does too."""
        self._busy += 1
        try:
            yield
        finally:
            self._busy -= 1

    def step(self, has_input: Callable[[float], bool]) -> bool:
        """Called when the store is idle. True if it now has something to do."""
        assert self._watcher is not None
        try:
            if not self._watcher.are_asleep():
                return self._has_lost_patience(self._watcher)
            if self.receiving or self._has_unsent_bytes():
                if has_input(STALLED / 10) or not self._watcher.are_asleep():
                    return True
                if not self.receiving and not self._has_unsent_bytes():
                    return False
                if has_input(STALLED) or not self._watcher.are_asleep():
                    return True
        except OSError as error:
            self._cannot_watch(error)
            return True
        if has_input(0):  # It was sent just before its sender fell asleep.
            return True
        self._awake_since = self._last_answered = None
        self._releases += 1
        self._release_next()
        return True

    def _release_next(self) -> None:
        if self.timeline:
            wait = self.timeline.advance()
            waiter, self._last_released = wait.waiter, wait.span
        else:
            waiter = self._settling.pop()
        if not waiter.done():
            waiter.set_result(None)

    def _has_unsent_bytes(self) -> bool:
        transport = self._last_answered.transport if self._last_answered else None
        if transport is None or transport.is_closing():
            return False
        unsent = fcntl.ioctl(transport.get_extra_info("socket").fileno(), SIOCOUTQNSD, bytes(4))
        return bool(struct.unpack("i", unsent)[0])

    def _has_lost_patience(self, watcher: Watcher) -> bool:
        if self._awake_since is None:
            self._awake_since = (time.monotonic(), watcher.cpu_seconds())
        elif (waited := time.monotonic() - self._awake_since[0]) > self._patience:
            used = watcher.cpu_seconds() - self._awake_since[1]
            if used > self._patience or waited > SLOWEST_MACHINE * self._patience:
                self.give_up(
                    f"a thread did not sleep for {self._patience:g} s; if it was computing and "
                    "not spinning, raise --perf-timeout"
                )
        return bool(self.unclocked)

    def _cannot_watch(self, error: OSError) -> None:
        self.give_up(f"/proc does not show the clients' threads ({error.strerror})")

    def give_up(self, reason: str) -> None:
        """The round goes on without delays."""
        self.unclocked = self.unclocked or reason
        while self.timeline or self._settling:
            self._release_next()
        if self._watcher:
            self._watcher.close()
            self._watcher = None
