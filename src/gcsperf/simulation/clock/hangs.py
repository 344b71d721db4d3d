"""Tells a program that has hung from one that waits, and says what became of its children."""

import functools
import signal
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from gcsperf.base import processes
from gcsperf.simulation.clock.callers import Callers
from gcsperf.simulation.startup.gcsperf_hooks.table import Table
from gcsperf.tracing.spans import Caller

HUNG_AFTER = 3  # The real seconds for which all must sleep with nothing due.
MOST_LINES = 12
FORKED_AFTER_GRPC = (
    "it was forked after its parent had used gRPC, which hangs or crashes it in production too; "
    "start it with forkserver or spawn, or keep gcsfs from gRPC with "
    "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT=false"
)
# A thread in one of these functions of the kernel waits for a terminal, or for a lock on a file.
_FROM_OUTSIDE = (b"tty", b"wait_woken", b"flock", b"fcntl_setlk", b"request_wait_answer")

Family = Mapping[int, Sequence[str]]


def may_be_woken_from_outside(table: Table, family: Family) -> bool:
    """Returns whether some thread may be waiting for anything that is no part of the program."""
    threads = [thread for own in family.values() for thread in own]
    return bool(table.has_outside_server) or any(
        any(name in processes.waiting_in(thread) for name in _FROM_OUTSIDE)
        or processes.waits_on_a_standard_stream(thread)
        for thread in threads
    )


class Hang:
    """Asks each thread of a program that has hung where it is."""

    def __init__(self, table: Table, callers: Callers, family: Family) -> None:
        self._table = table
        self._lines: Counter[str] = Counter()
        answering = {row.answering_thread for row in table.processes_since()}
        for pid, threads in family.items():
            for thread in {*map(int, threads)} - answering:
                callers.ask(pid, thread, functools.partial(self._note, pid))

    def _note(self, pid: int, caller: str) -> None:
        self._lines[f"process {pid} at {Caller.parse(caller).place or 'no line of yours'}"] += 1

    def __str__(self) -> str:
        lines = [f"{count} thread(s) of {line}" for line, count in sorted(self._lines.items())]
        heading = "the program has hung: every thread is asleep, and no request or timer is due"
        return "\n  ".join([heading, *lines[:MOST_LINES], *fates(self._table, 0, is_hung=True)])


def fates(table: Table, since: int, is_hung: bool = False) -> Iterator[str]:
    """Yields a line for each child that has died of a signal which the program did not send.

    Only those count that were born after the real time `since`.
    """
    for row in table.processes_since():
        has_crashed = row.died_of and not row.signalled and row.died_of != signal.SIGPIPE
        is_stuck = row.is_forked_after_grpc and not row.ended and (is_hung or row.signalled)
        why = f"; {FORKED_AFTER_GRPC}" if row.is_forked_after_grpc else ""
        if row.born >= since and has_crashed:
            yield f"a child process died of {signal.Signals(row.died_of).name}{why}"
        elif row.born >= since and is_stuck:
            yield f"a child process never ended{why}"
