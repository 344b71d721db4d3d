"""Decides what goes wrong with each request on a bad day, which runs on the virtual clock.

A request's luck must survive a harmless change, such as new names for the objects. So it is not
drawn from a name, nor from the order in which the threads happened to send. The requests of one
modelled instant are first sorted into a fixed order. A request's luck then follows from the seed
and from its place in that order, such as the third download of rank 1.
"""

import asyncio
import math
import random
from collections import Counter
from statistics import NormalDist

from gcsperf.service import faults
from gcsperf.service.faults import Faults
from gcsperf.service.request import Fault, Request
from gcsperf.simulation.attempts import Attempts
from gcsperf.tracing.spans import Caller

# These are all the failures that Google's guide tells a client to retry.
_ERRORS = (
    Fault(status=503),
    Fault(status=429),
    Fault(is_reset=True),
    *(Fault(status=status) for status in (408, 500, 502, 504)),
)
_WRITES = ("upload", "delete", "other")
_NORMAL = NormalDist()


def spread_of(day: Faults) -> float:
    """Returns the standard deviation of a latency's logarithm, taking latency as log-normal."""
    return math.log(day.p99) / _NORMAL.inv_cdf(0.99)


class BadDay:
    """This class draws the fault of each request in one round, from one seed."""

    def __init__(self, day: Faults, seed: int) -> None:
        self.attempts = Attempts()
        self._day = day
        self._seed = seed
        self._waiting: list[tuple[Request, asyncio.Future[None]]] = []
        self._places: Counter[tuple[int, str]] = Counter()
        self._idle_at: dict[str, float] = {}
        """The time, for each bucket, when its answered requests stop counting against its rate."""

    @property
    def is_waited_for(self) -> bool:
        """Returns whether any request is waiting for its fault to be drawn."""
        return bool(self._waiting)

    async def wait_for_the_draw(self, request: Request) -> None:
        """Waits until the next call of `draw` or `release`."""
        drawn = asyncio.get_running_loop().create_future()
        self._waiting.append((request, drawn))
        await asyncio.shield(drawn)

    def draw(self, now: float) -> None:
        """Gives each waiting request its fault, and lets it go on.

        Call this only when all clients are asleep, so that no more requests can arrive at `now`.
        """
        callers = {request: Caller.parse(request.caller) for request, _ in self._waiting}

        def fixed_order(request: Request) -> tuple[object, ...]:
            return callers[request].rank, request.kind, request.offset, request.identity

        requests = sorted(callers, key=fixed_order)
        for request in requests:
            self.attempts.recognize(request, callers[request].process)
        for request in requests:
            request.fault = self._fault_for(request, callers[request].rank, now)
            self.attempts.note_start(request)
        self.release()

    def release(self) -> None:
        """Lets all waiting requests go on, whether or not their faults have been drawn."""
        for _, drawn in self._waiting:
            drawn.set_result(None)
        self._waiting.clear()

    def _fault_for(self, request: Request, rank: int, now: float) -> Fault:
        day = self._day
        if request.is_sign_in:  # Another service answers that.
            return Fault()
        if day.name == faults.THROTTLED.name:
            return Fault() if self._has_room(request.bucket, now) else Fault(status=429)
        if request.attempt > day.attempts or request.is_redone:
            return Fault()
        place = self._places[rank, request.kind]
        self._places[rank, request.kind] += 1
        # The range of luck is cut into one equal part for each of the row's seeds, and over those
        # seeds each request draws once from every part. So a few seeds give nearly the same mean as
        # many.
        turn = place + rank + self._seed - 1
        part = turn % day.seeds
        own = random.Random(f"{rank} {request.kind} {place}")
        if day.name == faults.TAILS.name:
            part = own.sample(range(day.seeds), day.seeds)[part]
        draws = random.Random(f"{self._seed} {own.random()}")
        within_part = draws.uniform(1e-9, 1 - 1e-9)
        luck = (part + within_part) / day.seeds

        if day.name == faults.TAILS.name:
            return Fault(latency_factor=math.exp(spread_of(day) * _NORMAL.inv_cdf(luck)))
        if request.attempt == 1 and luck >= day.share:
            return Fault()
        if day.name == faults.STALLS.name:
            return Fault(stall=day.seconds)
        # Only some turns get this far, and they would not cover every kind of error.
        if day.share < 1:
            turn = draws.randrange(2 * len(_ERRORS))
        error = _ERRORS[turn % len(_ERRORS)]
        takes_effect = request.kind in _WRITES and turn % 2 == 1
        return Fault(error.status, error.is_reset, takes_effect)

    def _has_room(self, bucket: str, now: float) -> bool:
        """Returns whether a throttled bucket can take a request now, and if so counts it.

        A bucket takes a burst of one second's worth of requests, and always at least one request.
        """
        gap = 1 / self._day.rate
        idle_at = max(self._idle_at.get(bucket, now), now) + gap
        if idle_at - now > max(1, gap) + 1e-9:
            return False
        self._idle_at[bucket] = idle_at
        return True
