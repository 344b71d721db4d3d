"""Running ranks, as the pytest process sees them. Every wait has a deadline."""

import contextlib
import signal
import time
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import psutil

from gcsperf.base.errors import WorkloadError, redact
from gcsperf.measure.ranks.forkserver import Raised

SHOWN_OUTPUT = 2**16  # Bytes, from the end of what a rank printed.
FORK_HINT = (
    "one that is forked after a client has used gRPC or threads can hang, as in production; "
    "start it with forkserver or spawn"
)


class Killed(WorkloadError):
    """A signal has ended a rank."""


class RankRaised(WorkloadError):
    """A rank's own code has raised an exception, which is no accident of the machine's."""


class Ranks:
    """This pytest's processes of one trial. They meet at named points, and wait for release."""

    def __init__(
        self,
        deadline: float,
        watch: Callable[[], None],
        reap: Callable[[int], int],
        forkservers: Sequence[int],
    ) -> None:
        self.forkservers = forkservers
        """The ids of all this pytest's forkservers, which do nothing during a trial."""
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

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self._processes.values()]

    def renew_deadline(self) -> None:
        self._deadline = time.monotonic() + self._allowed

    def meet(self) -> list[Any]:
        """Waits for every rank, and returns the message of each."""
        arrived: dict[int, Any] = {}
        while late := [i for i in self._links if i not in arrived]:
            ready = wait([self._links[i] for i in late], timeout=0.25)
            for index in (i for i in late if self._links[i] in ready):
                try:
                    arrived[index] = self._links[index].recv()
                except (EOFError, ConnectionError):
                    raise self._death(index) from None
                if isinstance(arrived[index], Raised):
                    # If a peer's death is the cause, let it show.
                    time.sleep(0.1 if len(self._links) > 1 else 0)
                    self._check_alive()
                    raise RankRaised(f"rank {index} raised {arrived[index]}")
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
                for line in _tail(log, SHOWN_OUTPUT).splitlines():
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
        return Killed(f"rank {index} was killed by {signal.Signals(-code).name}{hint}")

    def _hang(self, late: list[int]) -> WorkloadError:
        for index in late:
            self._processes[index].send_signal(signal.SIGUSR1)  # Makes it log its stacks.
        children = [child for index in late for child in self._processes[index].children()]
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.send_signal(signal.SIGUSR1)  # One that was forked logs its stacks too.
        time.sleep(0.5)
        hint = f". It has {len(children)} child process(es): {FORK_HINT}" if children else ""
        logs = [f"rank {i}:\n{_tail(self._logs[i], 8000)}" for i in late]
        return WorkloadError(
            f"rank {', '.join(map(str, late))} hung past the trial's deadline of "
            f"{self._allowed:g} s; if it is only slow, raise --perf-timeout{hint}\n\n"
            + "\n".join(logs)
        )


def _tail(log: Path, size: int) -> str:
    """Returns the end of a log, without credentials. To redact gigabytes would take too long."""
    with log.open("rb") as file:
        skipped = file.seek(max(log.stat().st_size - 2 * size, 0))
        text = redact(file.read(2 * size).decode(errors="replace"))
    # More is read than shown, so that no credential is cut off from what marks it.
    return f"[earlier output left out]\n{text[size:]}" if skipped else text
