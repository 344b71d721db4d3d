"""Holds answers, and the ends of declared computing, until the clock says that they are due."""

import asyncio
import time
from typing import NamedTuple

from gcsperf.service.request import Request
from gcsperf.service.timeline import Event, Timeline
from gcsperf.simulation.startup.gcsperf_hooks.table import SO_FAR, Table

# A client that gives up on a request sooner than this has cancelled it, and not timed out.
SHORTEST_TIMEOUT = 0.05


class Waiter(NamedTuple):
    """A waiter is the handler that waits for one event."""

    released: asyncio.Future[None]
    span: int
    lag: float
    """How far the estimated time was ahead of the modelled time when it began."""


class Held:
    """Holds the events of one block that are not due yet, and is true while there are any."""

    def __init__(self, timeline: Timeline, table: Table) -> None:
        self.requests = 0
        """How many of the events are answers."""
        self.timed_out: dict[str, int] = {}
        """The requests that a client gave up on, each with the number of the clock's moves then."""
        self._moves = 0
        self._timeline = timeline
        self._table = table
        self._waiters: dict[Event, Waiter] = {}

    def __bool__(self) -> bool:
        return bool(self._waiters)

    def is_sent_again_in_real_time(self, request: Request) -> bool:
        """Returns whether its client has given up on it, though the clock has not moved since."""
        return self.timed_out.get(request.identity) == self._moves

    async def answer(self, request: Request, lag: float) -> None:
        """Returns when the request's answer is due, or its client has given up."""
        event = self._timeline.add_request(request)
        sent = (time.monotonic(), self._moves)
        request.on_abandoned = lambda request: self._abandon(event, *sent)
        self.requests += 1
        try:
            released = self._add(event, request.span, lag)
            if request.connection.is_closed:
                request.abandon()
            await asyncio.shield(released)
        except asyncio.CancelledError:
            request.abandon()  # The handler of a gRPC call is cancelled when its client gives up.
            raise
        finally:
            self.requests -= 1
            request.on_abandoned = None
            request.end = self._timeline.now
            self._publish(request)

    async def computing(self, seconds: float, span: int, lag: float) -> None:
        """Returns when that much declared computing is done."""
        await asyncio.shield(self._add(self._timeline.add_computing(seconds), span, lag))

    def take(self, event: Event) -> Waiter:
        return self._waiters.pop(event)

    def note_move(self) -> None:
        """Notes that the clock has moved, in the figures that the program can read."""
        self._moves += 1
        self._table.so_far[SO_FAR.index("modelled_time")] = self._timeline.now
        self._table.so_far[SO_FAR.index("serial_requests")] = self._timeline.serial_requests

    def release_all(self) -> None:
        while self._waiters:
            self._waiters.popitem()[1].released.set_result(None)

    def _add(self, event: Event, span: int, lag: float) -> asyncio.Future[None]:
        released = asyncio.get_running_loop().create_future()
        self._waiters[event] = Waiter(released, span, lag)
        return released

    def _publish(self, request: Request) -> None:
        """Adds a request to the figures that the program can read, before it gets its answer."""
        so_far = self._table.so_far
        so_far[SO_FAR.index(request.kind)] += 1
        so_far[SO_FAR.index("connections")] += request.is_first_on_connection
        if request.kind in ("upload", "download"):
            direction = "bytes_up" if request.kind == "upload" else "bytes_down"
            so_far[SO_FAR.index(direction)] += request.size

    def _abandon(self, event: Event, sent_at: float, moves_then: int) -> None:
        request = event.request
        assert request is not None
        if event not in self._waiters:
            return
        request.is_abandoned = True
        # If the clock has not moved since it was sent, only a real timer can have ended the wait.
        if moves_then == self._moves and time.monotonic() - sent_at > SHORTEST_TIMEOUT:
            self.timed_out[request.identity] = self._moves
        moved = self._timeline.withdraw(event)
        if request.kind == "download":
            request.size = moved
        self.take(event).released.set_result(None)
