"""The store's event loop: punctual for real delays, and the driver of the virtual clocks."""

import asyncio
import select
import selectors
import time

from gcsperf.simulation.clock.virtual import VirtualClock

# Between two looks at clients that are awake.
SHORTEST_PAUSE = 30e-6
PAUSE_AFTER_AN_ANSWER = 1e-3
LONGEST_PAUSE = 4e-3


class _Selector(selectors.DefaultSelector):
    """A selector that steps the virtual clocks in place of sleeping."""

    def __init__(self) -> None:
        super().__init__()
        self.clocks: set[VirtualClock] = set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Drives the clocks while it waits, as only here is the loop known to be idle."""
        if timeout != 0:
            clocks = [clock for clock in self.clocks if clock.is_running]
            if clocks:
                self._drive(clocks, until=time.monotonic() + (timeout or 1))
            else:
                self._has_input(timeout)
        return super().select(0)

    def _drive(self, clocks: list[VirtualClock], until: float) -> None:
        """Steps the clocks until the loop has something to do."""
        # A program that has its answer most likely computes until it sends the next request, which
        # ends the pause. One that has just sent a request is about to sleep.
        is_waited_for = any(clock.is_waited_for or clock.has_just_rung for clock in clocks)
        pause = 0 if is_waited_for else PAUSE_AFTER_AN_ANSWER
        while not self._has_input(pause) and time.monotonic() < until:
            have_acted = [clock.step(self._has_input) for clock in clocks]
            if any(have_acted):
                return
            pause = min(max(pause * 1.7, SHORTEST_PAUSE), LONGEST_PAUSE)

    def _has_input(self, timeout: float | None) -> bool:
        # epoll rounds a wait up to a millisecond, a fifth of `lan`'s latency. select does not.
        return bool(select.select([self.fileno()], [], [], timeout)[0])


class Loop(asyncio.SelectorEventLoop):
    """An event loop that drives the virtual clocks in `clocks`."""

    def __init__(self) -> None:
        selector = _Selector()
        super().__init__(selector)
        self.clocks = selector.clocks


def running() -> Loop:
    loop = asyncio.get_running_loop()
    assert isinstance(loop, Loop)
    return loop
