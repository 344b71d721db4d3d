"""Tells when every thread of every client process is asleep."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator

from gcsperf import processes

_AWAKE = b"RD"  # Running or runnable; waiting for a disk or a page.


class Watcher:
    def __init__(self, root: int) -> None:
        """Raises OSError where /proc does not show the clients."""
        (processes.PROC / f"{root}/task/{root}/children").read_text()
        self._root = root
        self._newest_id = os.open(processes.PROC / "loadavg", os.O_RDONLY)
        self._seen_id = b""
        self._family: dict[int, list[str]] = {}
        self._threads: dict[str, int] = {}
        self._last_awake = ""

    def are_asleep(self) -> bool:
        """Threads are read one by one, and one may wake another that was read already. It would
        have used some CPU to do so, so an unchanged total shows that all were asleep at once."""
        if self._is_awake(self._last_awake):
            return False
        self._find_new_threads()
        before = self._cpu_times()
        for thread in self._threads:
            if self._is_awake(thread):
                self._last_awake = thread
                return False
        return before == self._cpu_times() and not self._find_new_threads()

    def cpu_seconds(self) -> float:
        """Of the clients alone, without the process that they run under."""
        return sum(used for pid, used in self._cpu_times().items() if pid != self._root) / 1e9

    def in_native_sleep(self, skipped: Collection[int] = ()) -> Iterator[int]:
        """The clients' threads that the kernel has in nanosleep, as `sleep` and `usleep` do."""
        for pid, threads in self._family.items():
            for thread in () if pid == self._root else threads:
                if int(thread) not in skipped and b"nanosleep" in processes.waiting_in(thread):
                    yield int(thread)

    def _is_awake(self, thread: str) -> bool:
        try:
            text = os.pread(self._threads[thread], 128, 0)
        except (KeyError, ProcessLookupError):  # It has ended.
            return False
        return text[text.rindex(b")") + 2] in _AWAKE

    def _cpu_times(self) -> dict[int, int]:
        times = {}
        for pid in self._family:
            with contextlib.suppress(OSError):
                times[pid] = time.clock_gettime_ns(~pid << 3 | 2)  # As clock_getcpuclockid(3).
        return times

    def _find_new_threads(self) -> bool:
        # Its last field is the newest id on the machine, so most looks need go no further.
        newest = os.pread(self._newest_id, 128, 0).split()[-1]
        if newest == self._seen_id and newest != b"0":
            return False
        self._seen_id = newest
        self._family = processes.family(self._root)
        self._family.pop(os.getpid(), None)
        old = self._threads
        self._threads = {}
        is_changed = False
        for pid, threads in self._family.items():
            for thread in threads:
                if thread in old:
                    self._threads[thread] = old.pop(thread)
                    continue
                is_changed = True
                with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                    path = f"{processes.PROC}/{pid}/task/{thread}/stat"
                    self._threads[thread] = os.open(path, os.O_RDONLY)
        for descriptor in old.values():
            os.close(descriptor)
        return is_changed

    def close(self) -> None:
        for descriptor in (self._newest_id, *self._threads.values()):
            os.close(descriptor)
