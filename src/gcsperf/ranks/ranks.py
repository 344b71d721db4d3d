"""Running ranks, as the pytest process sees them. Every wait has a deadline."""

import contextlib
import signal
import time
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from gcsperf.errors import WorkloadError, redact


class Ranks:
    """This pytest's processes of one trial. They meet at named points, and wait for release."""

    def __init__(
        self, deadline: float, watch: Callable[[], None], reap: Callable[[int], int]
    ) -> None:
        self._allowed = deadline
        self._deadline = time.monotonic() + deadline
        self._watch = watch
        self._reap = reap
        self._processes: dict[int, psutil.Process] = {}
        self._links: dict[int, Connection] = {}
        self._logs: dict[int, Path] = {}

    def add(self, index: int, pid: int, link: Connection, log: Path) -> None:
        self._processes[index] = psutil.Process(pid)
        self._links[index] = link
        self._logs[index] = log

    def meet(self) -> list[tuple[str, Any]]:
        """Wait for every rank. Returns the point that each is at, and what it brought."""
        arrived: dict[int, tuple[str, Any]] = {}
        while late := [i for i in self._links if i not in arrived]:
            ready = wait([self._links[i] for i in late], timeout=0.25)
            for index in (i for i in late if self._links[i] in ready):
                try:
                    point, payload = arrived[index] = self._links[index].recv()
                except (EOFError, ConnectionError):
                    raise self._death(index) from None
                if point == "raised":
                    time.sleep(0.1)  # If a peer's death is the cause, let it show.
                    self._check_alive()
                    last_line = payload.strip().splitlines()[-1]
                    details = f"\n\n{payload}" * (last_line != payload)
                    raise WorkloadError(f"rank {index} raised {last_line}{details}")
            if not ready:
                self._check_alive()
            if time.monotonic() > self._deadline:
                raise self._hang(late)
        return [arrived[index] for index in self._links]

    def release(self, answer: object = None) -> None:
        for link in self._links.values():
            with contextlib.suppress(ConnectionError):  # The next meeting names the dead.
                link.send(answer)

    def stop(self) -> None:
        while self._processes:
            with contextlib.suppress(WorkloadError):  # A server that ends reaps its own.
                self._reap(self._processes.popitem()[1].pid)
        for index, log in self._logs.items():
            self._links[index].close()
            with contextlib.suppress(OSError):
                for line in redact(log.read_text(errors="replace")).splitlines():
                    print(f"rank {index}: {line}")

    def _check_alive(self) -> None:
        self._watch()
        # A rank's children hold its end of the link open, so its death need not close it.
        for index, process in self._processes.items():
            if not process.is_running() or process.status() == psutil.STATUS_ZOMBIE:
                raise self._death(index)

    def _death(self, index: int) -> WorkloadError:
        code = self._reap(self._processes.pop(index).pid)
        if code >= 0:
            return WorkloadError(f"rank {index} exited with code {code}")
        hint = " (out of memory?)" if code == -signal.SIGKILL else ""
        return WorkloadError(f"rank {index} was killed by {signal.Signals(-code).name}{hint}")

    def _hang(self, late: list[int]) -> WorkloadError:
        for index in late:
            self._processes[index].send_signal(signal.SIGUSR1)  # Makes it log its stacks.
        time.sleep(0.5)
        logs = [f"rank {i}:\n{self._logs[i].read_text(errors='replace')[-8000:]}" for i in late]
        return WorkloadError(
            f"rank {', '.join(map(str, late))} hung past the trial's deadline of "
            f"{self._allowed:g} s; if it is only slow, raise --perf-timeout\n\n" + "\n".join(logs)
        )
