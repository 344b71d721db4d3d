"""The arithmetic of the virtual clock: when each answer is due."""

import heapq
import itertools
import math
from dataclasses import dataclass
from typing import Any

from gcsperf.network import Network

DIGITS = 9  # Answers that are due in one nanosecond are due together.


@dataclass(eq=False)
class Wait:
    """A request, or with no `kind` a stretch of declared computing."""

    kind: str
    name: str
    size: int = 0
    waiter: Any = None
    depth: int = 0
    """The longest chain of requests, each sent after the last was answered, that ends in it."""
    span: int = -1
    """Its index in the trace."""


Entry = tuple[float, int, str, int, Wait]


class _Link:
    """One direction of a host's bandwidth. Its streams all move at one rate."""

    def __init__(self, stream_rate: float, host_rate: float) -> None:
        self._stream_rate, self._host_rate = stream_rate or math.inf, host_rate or math.inf
        self.is_free = self._stream_rate == self._host_rate == math.inf
        self.moved = 0.0
        """The bytes that a stream would have moved, had it been there from the start."""
        self.streams: list[Entry] = []
        """By the value of `moved` at which each ends."""

    @property
    def rate(self) -> float:
        return min(self._stream_rate, self._host_rate / len(self.streams))


class Timeline:
    def __init__(self, network: Network) -> None:
        self.now = 0.0
        self.serial_requests = 0
        self._network = network
        self._timers: list[Entry] = []
        self._links = {
            "download": _Link(network.read_rate, network.host_read),
            "upload": _Link(network.write_rate, network.host_write),
        }
        self._order = itertools.count()

    def __bool__(self) -> bool:
        return bool(self._timers) or any(link.streams for link in self._links.values())

    def request(self, wait: Wait, is_new_connection: bool = False) -> None:
        wait.depth = self.serial_requests + 1
        self.sleep(wait, self._network.delay(wait.kind, is_new_connection))

    def sleep(self, wait: Wait, seconds: float) -> None:
        heapq.heappush(self._timers, self._entry(round(self.now + seconds, DIGITS), wait))

    def _entry(self, due: float, wait: Wait) -> Entry:
        # Of those due together the deepest goes first, then by name: never by who raced ahead.
        return due, -wait.depth, wait.name, next(self._order), wait

    def advance(self) -> Wait:
        """Move to the earliest answer, and return what it is for."""
        while True:
            links = [link for link in self._links.values() if link.streams]
            heads = [(self._timers[0], self._timers)] if self._timers else []
            for link in links:
                end, *rest = link.streams[0]
                due = round(self.now + max(end - link.moved, 0) / link.rate, DIGITS)
                heads.append(((due, *rest), link.streams))  # type: ignore[arg-type]
            (due, *_), heap = min(heads, key=lambda head: head[0])
            for link in links:
                link.moved += (due - self.now) * link.rate
            self.now, wait = due, heapq.heappop(heap)[-1]
            own = self._links.get(wait.kind) if heap is self._timers and wait.size else None
            if own is None or own.is_free:
                self.serial_requests = max(self.serial_requests, wait.depth)
                return wait
            heapq.heappush(own.streams, self._entry(own.moved + wait.size, wait))
