"""The store's event loop: punctual for real delays, and the driver of the virtual clocks."""

import asyncio
import select
import selectors
import time

from gcsperf.store.virtual import VirtualClock

FIRST_PAUSE, LONGEST_PAUSE = 50e-6, 2e-3  # Between looks at clients that are awake.


class _Selector(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.clocks: set[VirtualClock] = set()

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        """Only here is it known that the loop has nothing left to do."""
        if timeout != 0 and (clocks := [clock for clock in self.clocks if clock.is_waited_for]):
            give_up, pause = time.monotonic() + (timeout or 1), FIRST_PAUSE
            while not self._has_input(pause) and time.monotonic() < give_up:
                if any([clock.step(self._has_input) for clock in clocks]):  # noqa: C419
                    break
                pause = min(pause * 1.3, LONGEST_PAUSE)
        elif timeout != 0:
            self._has_input(timeout)
        return super().select(0)

    def _has_input(self, timeout: float | None) -> bool:
        # epoll rounds a wait up to a millisecond, a fifth of `lan`'s latency. select does not.
        return bool(select.select([self.fileno()], [], [], timeout)[0])


class Loop(asyncio.SelectorEventLoop):
    def __init__(self) -> None:
        super().__init__(selector := _Selector())
        self.clocks = selector.clocks
