"""Waits that the virtual clock does not control: for another server, or without our library.

A thread in such a wait looks asleep like any other. If the clock then jumped to the next timer, a
timeout of ten minutes could fire on a wait of ten milliseconds.
"""

import functools
import math
import time

from gcsperf.base import processes
from gcsperf.simulation import library
from gcsperf.simulation.clock.timers import Timer, Timers
from gcsperf.simulation.clock.watcher import Watcher
from gcsperf.simulation.startup.gcsperf_hooks.table import Table

LONGEST_HOLD_AFTER_THE_BLOCK = 0.5  # Real seconds.
# Before a jump the clock pauses, for the sake of a wait that it cannot see. The pause grows with
# the logarithm of the modelled time that is jumped over: 35 ms for a second, and 0.4 s for an
# hour, however many timers make up that hour.
GRACE = 0.05
SHORTEST_GRACE = 1e-4
# Where native timeouts only follow each other, as a watchdog's do, the program may be waiting for
# something unseen. The clock then pauses before each, so that the end of that wait shows.
WATCHDOG_TIMEOUTS = 5
WATCHDOG_GRACE = 5e-3


class CannotTell(Exception):
    """Whether a timer should ring depends on something that the clock does not control."""


@functools.lru_cache(maxsize=4096)
def _is_foreign(pid: int, name: str, trial: int) -> bool:
    """Returns whether a process lacks the library. Its id alone may be another's later."""
    files = processes.mapped_files(pid)
    return bool(files) and library.FILE.name not in files


class OutsideWaits:
    """Decides whether the clock may jump, and adds up the real time of the waits outside it."""

    def __init__(self, table: Table, watcher: Watcher, timers: Timers) -> None:
        self.without_the_library: set[str] = set()
        """The names of the processes that have not loaded the library."""
        self._table = table
        self._watcher = watcher
        self._timers = timers
        self._block_began = time.monotonic_ns()
        # A thread that was in a real sleep before the block is none of the block's.
        self._background = set(self._really_sleeping())
        self._jumped = 0.0
        self._native_timeouts = 0
        self._waited = 0.0
        self._last_jump: Timer | None = None
        self._last_look: float | None = None
        self._held_since: float | None = None
        self.asleep_for = 0.0
        """The real seconds for which all have been asleep since the clock last woke one."""

    def saw_all_asleep(self) -> None:
        now = time.monotonic()
        if self._last_look is not None:
            self.asleep_for += now - self._last_look
        self._last_look = now

    def saw_one_awake(self) -> None:
        self._last_look = None

    def visible_wait(self) -> str:
        """Describes an outside wait that is under way, if one can be seen."""
        for thread in set(self._really_sleeping()) - self._background:
            return f"{processes.name(thread)} slept without gcsperf's library"
        for process in self._table.processes_since():
            if process.asked_server_at > self._block_began and processes.is_alive(process.id):
                return f"the program waited for a server at port {process.asked_port}"
        return ""

    def _really_sleeping(self) -> list[int]:
        """Returns the threads in nanosleep, of the processes that lack the library."""
        foreign = (own for pid, own in self._watcher.family.items() if self._lacks_library(pid))
        threads = (int(thread) for own in foreign for thread in own)
        return [thread for thread in threads if b"nanosleep" in processes.waiting_in(thread)]

    def _lacks_library(self, pid: int) -> bool:
        name = processes.name(pid)  # It changes when the process runs another program.
        is_foreign = _is_foreign(pid, name, self._table.origins[0])
        if is_foreign:
            self.without_the_library.add(name)
        return is_foreign

    def allow_timer(self, jump: float) -> bool:
        """Returns whether a timer may ring now. `jump` is 0 if an answer is held for later."""
        if self.visible_wait():
            self._held_since = self._held_since or time.monotonic()
            return False
        if self._held_since is not None:  # It has ended, and no timer rang meanwhile.
            self._held_since = self._last_jump = None
            self._waited += self.asleep_for
            self.asleep_for = 0
        grace = GRACE * math.log((1 + self._jumped + jump) / (1 + self._jumped))
        if jump and self._native_timeouts >= WATCHDOG_TIMEOUTS:
            return self.asleep_for >= max(grace, WATCHDOG_GRACE)
        return self.asleep_for >= grace - SHORTEST_GRACE

    def may_still_send(self) -> bool:
        """Returns whether, after the block, such a wait is under way and worth waiting for."""
        if not self.visible_wait():
            return False
        self._held_since = self._held_since or time.monotonic()
        return time.monotonic() - self._held_since < LONGEST_HOLD_AFTER_THE_BLOCK

    def rang(self, timer: Timer, jump: float) -> None:
        self._jumped += jump
        self._native_timeouts = (
            0 if timer.is_python or timer.is_sleep else self._native_timeouts + 1
        )
        self.woke_a_thread()
        self._last_jump = timer if jump else None

    def woke_a_thread(self) -> None:
        self._last_look = self._last_jump = None
        self.asleep_for = 0

    @property
    def has_just_timed_out(self) -> bool:
        """Whether the last event was a timeout with no answer held, so on a wait for elsewhere."""
        return self._last_jump is not None and not self._last_jump.is_sleep

    def program_went_on(self) -> None:
        """Notes that the program has sent a request, or ended its block.

        If all of it was asleep since the clock last woke it, something else has woken it. A jump
        before that was then a guess, unless it only ended a sleep of a thread that then went on.
        """
        jump = self._last_jump if self._held_since is None else None
        was_woken = self.asleep_for > 0
        self._native_timeouts = 0
        self._waited += self.asleep_for
        self.woke_a_thread()
        self._held_since = None
        if jump and was_woken:
            is_waiting_again = jump.thread in self._timers.waiting_threads()
            if is_waiting_again or not jump.is_sleep or not processes.is_alive(jump.thread):
                raise CannotTell("a wait outside the clock ended after it had jumped to a timer")

    def take_seconds(self) -> float:
        """Returns the real time that the program has spent in such waits since the last call."""
        waited, self._waited = self._waited, 0.0
        return waited
