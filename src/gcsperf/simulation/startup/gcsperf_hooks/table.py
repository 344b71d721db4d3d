"""The memory that the store shares with every process of the program under test.

The store publishes the virtual time in it. Through the preloaded library, each thread writes the
deadline of its timed wait into its row, and counts there. The layout is that of `library.h`.
Times are whole nanoseconds, on the scale of `time.monotonic`.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import time
from typing import Any

ROWS = 2**16
CLOCKS = 12
# The kernel stamps files by the first, which moves only every few milliseconds.
REALTIME_COARSE, MONOTONIC_COARSE = 5, 6

SO_FAR = (
    *("upload", "download", "list", "stat", "delete", "other", "bytes_up", "bytes_down"),
    *("connections", "serial_requests", "modelled_time"),
)

# The kinds of wait.
NOT_WAITING = 0
TIMEOUT = 1  # A wait for something else, which its deadline may cut short.
SLEEP = 2
TICK = 3  # A library's housekeeping: one timeout again and again, in a loop that reads no clock.
SPIN = 4  # The time that a thread owes for polling, or reading the clock, without ever sleeping.
RUNG = 5  # The store has ended the wait.


def _numbers(*names: str) -> list[tuple[str, Any]]:
    return [(name, ctypes.c_int64) for name in names]


class Thread(ctypes.Structure):
    """A thread's row. Its counts stay when the thread ends, and its next owner adds to them."""

    _fields_ = (
        *_numbers("id", "process", "is_python"),
        # Its timed wait. The cause is the span that had just ended when the wait began.
        *_numbers("kind", "deadline", "duration", "cause"),
        *_numbers("allocated", "copied", "syncs"),
        ("padding", ctypes.c_int64 * 6),
    )


class Process(ctypes.Structure):
    """A process's row. Its times are real ones."""

    _fields_ = (
        *_numbers("id", "parent", "rank", "ranks", "born", "ended"),
        *_numbers("memory_at_birth", "peak_memory", "cpu_at_end"),
        # The CPU time that it has spent on gcsperf's own work, and on imports.
        *_numbers("own_cpu", "import_cpu"),
        # The thread that tells the store where the others are waiting.
        *_numbers("answering_thread"),
        # When it last asked a server outside the simulation, which has yet to answer.
        *_numbers("asked_server_at", "asked_port"),
        # When another process told it to end.
        *_numbers("signalled"),
        # The signal that ended it, once its parent has been told.
        *_numbers("died_of"),
        *_numbers("has_used_grpc", "is_forked_after_grpc"),
    )


class Table(ctypes.Structure):
    """The whole table. Its file is sparse, so only the rows that are used take any room."""

    _fields_ = (
        # While the clock runs, the time is `now`. Otherwise it is the real time plus `offset`.
        *_numbers("is_running", "now", "offset"),
        # How far the program's readings have put its clocks ahead of that.
        *_numbers("lead", "wall_lead"),
        *_numbers("last_span", "threads_used", "processes_used"),
        # Unless the seed is 0, `getrandom` follows it.
        *_numbers("random_seed", "random_draws"),
        # The thread that the store asks about, and the one that `answer` is about.
        *_numbers("question", "answered"),
        # How far each of Linux's clocks is ahead of the monotonic one.
        ("origins", ctypes.c_int64 * CLOCKS),
        # Whether the block's call sites are wanted. To find them takes time.
        *_numbers("is_traced"),
        # Whether the ranks are counting bytecodes, so that a process that starts now must too.
        *_numbers("is_counting"),
        # Whether a process has opened a GPU or a TPU, or has connected to some other server.
        *_numbers("has_accelerator", "has_outside_server"),
        # The second is the last other local port that the program tried to connect to.
        *_numbers("store_port", "other_port", "processor_khz"),
        *_numbers("moments_used", "first_stamp"),
        ("threads", Thread * ROWS),
        ("processes", Process * ROWS),
        # By port: one more than the row of the process that has connected from it, or listens.
        ("connected_by", ctypes.c_int32 * ROWS),
        ("listened_to_by", ctypes.c_int32 * ROWS),
        # The latest moments at which the time was set, from which files get their virtual times.
        ("moments", ctypes.c_int64 * 3 * ROWS),
        ("file_times", ctypes.c_int64 * 2 * ROWS),
        # Only Python uses the rest.
        # The block's figures so far, as `SO_FAR` names them.
        ("so_far", ctypes.c_double * len(SO_FAR)),
        ("answer", ctypes.c_char * 8192),
        # Why the program is to be stopped, if the clock has found that it does not end.
        ("failure", ctypes.c_char * 8192),
    )

    @classmethod
    def create(cls, path: str) -> Table:
        """Makes the table's file, and maps it."""
        with open(path, "xb") as file:
            file.truncate(ctypes.sizeof(cls))
        table = cls.map(path)
        precise = {REALTIME_COARSE: time.CLOCK_REALTIME, MONOTONIC_COARSE: time.CLOCK_MONOTONIC}
        for clock in range(CLOCKS):
            if precise.get(clock, clock) != time.CLOCK_MONOTONIC:
                with contextlib.suppress(OSError):  # Not every number is a clock.
                    reading = time.clock_gettime_ns(precise.get(clock, clock))
                    table.origins[clock] = reading - time.monotonic_ns()
        with contextlib.suppress(OSError), open("/proc/cpuinfo") as cpus:
            speed = next((line.partition(":")[2] for line in cpus if "MHz" in line), "0")
            table.processor_khz = round(float(speed) * 1000)
        return table

    def note_moment(self) -> None:
        """Notes which virtual time goes with the stamp that a file would get now."""
        stamp = time.clock_gettime_ns(REALTIME_COARSE)
        if self.is_running:
            virtual = self.now + self.origins[time.CLOCK_REALTIME]
        else:
            virtual = stamp + self.offset
        if not self.moments_used:
            self.first_stamp = stamp
        self.moments[self.moments_used % ROWS][:] = stamp, virtual, self.is_running
        self.moments_used += 1

    def wall_time(self) -> float:
        """Returns what `time.time` gives the program."""
        virtual = self.now if self.is_running else time.monotonic_ns() + self.offset
        return float(virtual + self.origins[time.CLOCK_REALTIME] + self.wall_lead) / 1e9

    @classmethod
    def map(cls, path: str) -> Table:
        """Maps an existing table. It is unmapped when the result is freed."""
        with open(path, "r+b") as file:
            return cls.from_buffer(mmap.mmap(file.fileno(), ctypes.sizeof(cls)))

    def column(self, field: str) -> list[int]:
        """Returns one field of every thread's row that has been used."""
        step = ctypes.sizeof(Thread) // 8
        first = getattr(Thread, field).offset // 8
        numbers = memoryview(self.threads).cast("B").cast("q")
        return numbers[first : self.threads_used * step : step].tolist()

    def processes_since(self, count: int = 0) -> list[Process]:
        """Returns the rows of the processes that came after the first `count`."""
        first = max(count, self.processes_used - ROWS)
        return [self.processes[row % ROWS] for row in range(first, self.processes_used)]
