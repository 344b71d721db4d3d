"""The store's side of the shared table: it publishes the time, finds timers and rings them."""

import signal
import time
from dataclasses import dataclass

from gcsperf.base import processes
from gcsperf.simulation.startup.gcsperf_hooks.table import (
    NOT_WAITING,
    REALTIME_COARSE,
    RUNG,
    SLEEP,
    SPIN,
    TICK,
    TIMEOUT,
    Table,
)

_PENDING = (TIMEOUT, SLEEP, TICK, SPIN)


@dataclass(frozen=True)
class Timer:
    """One thread's timed wait."""

    row: int
    process: int
    thread: int
    kind: int
    start: float
    """When it began, in modelled seconds since the block began, as `due` is."""
    due: float
    after: int
    """The span that had just ended when the wait began."""
    is_python: bool
    """Whether the thread runs Python code."""

    @property
    def is_sleep(self) -> bool:
        """Whether it waits for nothing but the time. If not, it is a timeout."""
        return self.kind in (SLEEP, SPIN)


def _wait_for_a_new_file_stamp() -> None:
    """Returns when the kernel stamps files with a later time than any that it has given."""
    latest = time.time_ns()
    while time.clock_gettime_ns(REALTIME_COARSE) <= latest <= time.time_ns():
        time.sleep(0.0005)


class Timers:
    """The timed waits of a program's threads."""

    def __init__(self, table: Table) -> None:
        self._table = table
        self._block_began = 0
        self._ticked_at: dict[int, int] = {}

    def stop_the_time(self) -> None:
        """Takes the time over from the real clock."""
        # A millisecond ahead, so that no reading which is under way comes out later.
        self._block_began = time.monotonic_ns() + self._table.offset + 1_000_000
        self._table.now = self._block_began
        self._table.is_running = 1
        self.publish(0, last_span=-1)

    def restart_waits(self) -> None:
        """Starts each wait afresh, since how much of it has passed depends on the machine."""
        for row in self._rows(*_PENDING):
            thread = self._table.threads[row]
            thread.deadline = self._block_began + thread.duration
            thread.cause = -1

    def return_to_real_time(self) -> None:
        """Lets the time go on from where it is, at the real rate, and the waits with it."""
        if self._table.is_running:
            self._table.offset = self._table.now - time.monotonic_ns()
            self._table.is_running = 0
            self._table.note_moment()
            for row in self._rows(*_PENDING):
                self._wake(row)

    def publish(self, seconds: float, last_span: int) -> None:
        """Sets the time. `last_span` is the answer or the timer that was due then."""
        now = self._block_began + round(seconds * 1e9)
        if now - self._table.now >= 1e9:  # For less, a file's age may be off by the jump.
            _wait_for_a_new_file_stamp()
        self._table.now = now
        self._table.last_span = last_span
        self._table.note_moment()

    def let_pass(self, seconds: float) -> bool:
        """Moves the program's clocks on by a time that is not modelled, and rings what is due.

        Returns whether any timer was.
        """
        self._block_began += round(seconds * 1e9)
        self._table.now += round(seconds * 1e9)
        self._table.note_moment()
        rows = self._rows(TIMEOUT, SLEEP, SPIN)
        due = [row for row in rows if self._table.threads[row].deadline <= self._table.now]
        for row in due:
            self.ring(row)
        return bool(due)

    def earliest(self) -> Timer | None:
        """Returns the timer that is due first. A tick is none."""
        deadlines = self._table.column("deadline")
        rows = self._rows(TIMEOUT, SLEEP, SPIN)
        rows = [row for row in rows if row < len(deadlines)]
        return self._timer(min(rows, key=deadlines.__getitem__)) if rows else None

    def sleeps(self) -> list[Timer]:
        return [self._timer(row) for row in self._rows(SLEEP)]

    def waiting_threads(self) -> set[int]:
        return {self._table.threads[row].id for row in self._rows(*_PENDING)}

    def drop_if_orphaned(self, timer: Timer) -> bool:
        """Drops a timer whose process was killed. Returns whether it was one."""
        is_orphaned = not processes.is_alive(timer.thread)
        if is_orphaned:
            self._table.threads[timer.row].kind = NOT_WAITING
        return is_orphaned

    def ring(self, row: int) -> None:
        self._table.threads[row].kind = RUNG
        self._wake(row)

    def forgive_spinners(self, python_too: bool) -> bool:
        """Wakes the threads that owe for spinning, at no cost. Returns whether there were any.

        Native code may be waiting for a device, whose time the clock must not invent.
        """
        rows = [
            row for row in self._rows(SPIN) if python_too or not self._table.threads[row].is_python
        ]
        for row in rows:
            self.ring(row)
        return bool(rows)

    def ring_ticks(self) -> bool:
        """Rings the ticks that are due by the real clock. Returns whether there were any.

        On the virtual clock a library's housekeeping would take most of the clock's steps.
        """
        now = time.monotonic_ns()
        due = [
            row
            for row in self._rows(TICK)
            if now - self._ticked_at.setdefault(row, now) >= self._table.threads[row].duration
        ]
        for row in due:
            self._ticked_at[row] = now
            self.ring(row)
        return bool(due)

    def _wake(self, row: int) -> None:
        thread = self._table.threads[row]
        processes.signal_thread(thread.process, thread.id, signal.SIGRTMAX - 2)

    def _timer(self, row: int) -> Timer:
        thread = self._table.threads[row]
        due = thread.deadline - self._block_began
        start = (due - thread.duration) / 1e9
        is_python = bool(thread.is_python)
        return Timer(
            row, thread.process, thread.id, thread.kind, start, due / 1e9, thread.cause, is_python
        )

    def _rows(self, *kinds: int) -> list[int]:
        return [row for row, kind in enumerate(self._table.column("kind")) if kind in kinds]
