"""Tells when every thread of a program is asleep. No other process has a say in that."""

import contextlib
import os
from collections.abc import Collection, Iterable

from gcsperf.base import processes

_AWAKE = b"RD"  # Running or runnable; waiting for a disk or a page.
MOST_IDS_ASKED = 16  # Of more new ids than this, it is quicker to list the whole family again.


class Watcher:
    """Watches some processes and all below them, through /proc."""

    def __init__(self, roots: Iterable[int], idle: Collection[int] = (), also: int = 0) -> None:
        """Leaves out the `idle` processes, but not their children. Raises OSError without /proc.

        `also` is one more thread to watch, without the rest of its process.
        """
        self._roots = list(roots)
        for root in self._roots[:1]:
            (processes.PROC / f"{root}/task/{root}/children").read_text()
        self._left_out = {*idle, os.getpid()}
        self._also = {also: [str(also)]} if also else {}
        self.family: dict[int, list[str]] = {}
        """The threads of each process, as of the last look."""
        self._stat_files: dict[str, int] = {}
        self._loadavg = os.open(processes.PROC / "loadavg", os.O_RDONLY)
        self._known_up_to = 0
        self._last_awake = ""
        self._list_threads()

    def are_asleep(self) -> bool:
        """Returns whether all threads were asleep at one moment.

        They are read one by one, and one may wake another that was read already. It would have
        used some CPU time to do so, so the processes' CPU times must not have changed meanwhile.
        """
        if self._is_awake(self._last_awake):
            return False
        before = self.cpu_times()
        if awake := next(filter(self._is_awake, self._stat_files), None):
            self._last_awake = awake
            return False
        newest = int(os.pread(self._loadavg, 128, 0).split()[-1])  # The machine's newest id.
        if self._may_have_grown(newest) and self._list_threads():
            return self.are_asleep()
        if self.cpu_times() != before:
            return False
        # Only now is it sure that no thread with such an id was still being made.
        self._known_up_to = newest
        return True

    def cpu_times(self) -> dict[int, int]:
        """Returns each process's CPU time in nanoseconds, or 0 if it is gone."""
        return {pid: processes.cpu_time(pid) for pid in self.family}

    def _is_awake(self, thread: str) -> bool:
        try:
            text = os.pread(self._stat_files[thread], 128, 0)
        except KeyError:
            return False
        except ProcessLookupError:  # It has ended.
            self._known_up_to = 0
            return False
        return text[text.rindex(b")") + 2] in _AWAKE

    def _may_have_grown(self, newest: int) -> bool:
        """Returns whether any id since the last look may be of the program's."""
        if not (self._known_up_to and 0 <= newest - self._known_up_to <= MOST_IDS_ASKED):
            return True
        ours = {*self.family, *self._roots, *self._left_out}
        new = range(self._known_up_to + 1, newest + 1)
        return any(not ours.isdisjoint(processes.process_and_parent(each)) for each in new)

    def _list_threads(self) -> bool:
        """Finds the threads that have started or ended. Returns whether there were any."""
        found = {pid: own for root in self._roots for pid, own in processes.family(root).items()}
        found = {pid: own for pid, own in found.items() if pid not in self._left_out}
        if found == self.family:
            return False
        self.family = found
        self._open_stat_files()
        return True

    def _open_stat_files(self) -> None:
        old = self._stat_files
        self._stat_files = {}
        for pid, threads in (self._also | self.family).items():
            for thread in threads:
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    path = f"{processes.PROC}/{pid}/task/{thread}/stat"
                    self._stat_files[thread] = old.pop(thread, 0) or os.open(path, os.O_RDONLY)
        for descriptor in old.values():
            os.close(descriptor)

    def close(self) -> None:
        for descriptor in (self._loadavg, *self._stat_files.values()):
            os.close(descriptor)
