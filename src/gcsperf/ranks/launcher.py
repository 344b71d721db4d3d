"""The pytest side of the ranks. Every wait has a deadline."""

import contextlib
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import psutil

from gcsperf.errors import WorkloadError

SERVER_DEADLINE = 300

# One thread a rank, as torchrun sets it: idle OpenMP threads spin, and skew other ranks' times.
DEFAULT_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"} | (
    {"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {}
)


class Launcher:
    """Owns the forkserver, and a scratch folder that is also the ranks' TMPDIR."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="gcsperf-"))
        self._server: subprocess.Popen[bytes] | None = None
        self._environment: Mapping[str, str] | None = None
        self._control: Connection

    def _ensure_server(self, environment: Mapping[str, str]) -> None:
        # The libraries read their variables on import, so new variables need a new server.
        if self._server and self._server.poll() is None and environment == self._environment:
            return
        self._stop_server()
        self._control, theirs = Pipe()
        code = f"from gcsperf.ranks.forkserver import serve; serve({theirs.fileno()})"
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-c", code],
                env={**DEFAULT_ENVIRONMENT, **os.environ, **environment, "TMPDIR": self.scratch},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for pytest, which stops the ranks in order.
            )
        self._environment = dict(environment)

    def _ask(self, command: str, argument: object = None, handle: int | None = None) -> Any:
        try:
            self._control.send((command, argument))
            if handle is not None:
                send_handle(self._control, handle, None)
            if not self._control.poll(SERVER_DEADLINE):
                raise TimeoutError
            return self._control.recv()
        except BaseException as error:
            self._stop_server()  # Its next answer would be to this question.
            if isinstance(error, OSError | EOFError):
                raise WorkloadError(f"the ranks' forkserver stopped answering: {error!r}") from None
            raise

    @contextlib.contextmanager
    def start(
        self,
        function: Callable[..., None],
        arguments: Sequence[tuple[Any, ...]],
        *,
        preload: Sequence[str],
        environment: Mapping[str, str],
        deadline: float,
    ) -> Iterator["Ranks"]:
        """Call `function(link, *arguments[i])` on a fresh process for each `i`."""
        self._ensure_server(environment)
        if failure := self._ask("import", (list(preload), sys.path)):
            raise WorkloadError(f"the workload does not import:\n{failure}")
        ranks = Ranks(deadline, lambda pid: self._ask("reap", pid))
        try:
            for index, own in enumerate(arguments):
                link, theirs = Pipe()
                with theirs:
                    pid = self._ask("fork", handle=theirs.fileno())
                stacks = self.scratch / f"stacks-{pid}-{index}"
                ranks.add(pid, link, stacks)
                link.send((stacks, pickle.dumps((function, own))))
            yield ranks
        finally:
            ranks.stop()

    def _stop_server(self) -> None:
        if self._server:
            self._control.close()
            try:
                self._server.wait(10)
            except subprocess.TimeoutExpired:
                self._server.kill()
                self._server.wait()
            self._server = None

    def close(self) -> None:
        self._stop_server()
        shutil.rmtree(self.scratch, ignore_errors=True)


class Ranks:
    """One trial's processes. They meet at named points, and go on when released."""

    def __init__(self, deadline: float, reap: Callable[[int], int]) -> None:
        self._allowed = deadline
        self._deadline = time.monotonic() + deadline
        self._reap = reap
        self._processes: dict[int, psutil.Process] = {}
        self._links: list[Connection] = []
        self._stacks: list[Path] = []

    def add(self, pid: int, link: Connection, stacks: Path) -> None:
        self._processes[len(self._links)] = psutil.Process(pid)
        self._links.append(link)
        self._stacks.append(stacks)

    def meet(self) -> tuple[str, list[Any]]:
        """Wait for every rank. Returns the point that they are at, and what each brought."""
        arrived: dict[int, tuple[str, Any]] = {}
        while late := [i for i in range(len(self._links)) if i not in arrived]:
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
                    raise WorkloadError(f"rank {index} raised {last_line}\n\n{payload}")
            if not ready:
                self._check_alive()
            if time.monotonic() > self._deadline:
                raise self._hang(late)
        points = [arrived[i][0] for i in sorted(arrived)]
        if len(set(points)) > 1:
            raise WorkloadError(f"the ranks are at {points}; each must time the same rounds")
        return points[0], [arrived[i][1] for i in sorted(arrived)]

    def release(self, answer: object = None) -> None:
        for link in self._links:
            with contextlib.suppress(ConnectionError):  # The next meeting names the dead.
                link.send(answer)

    def stop(self) -> None:
        while self._processes:
            with contextlib.suppress(WorkloadError):  # A server that ends reaps its own.
                self._reap(self._processes.popitem()[1].pid)
        for link, stacks in zip(self._links, self._stacks, strict=True):
            link.close()
            stacks.unlink(missing_ok=True)

    def _check_alive(self) -> None:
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
            self._processes[index].send_signal(signal.SIGUSR1)
        time.sleep(0.5)
        stacks = [
            f"rank {i}:\n{self._stacks[i].read_text()}" for i in late if self._stacks[i].exists()
        ]
        return WorkloadError(
            f"rank {', '.join(map(str, late))} hung past the trial's deadline of "
            f"{self._allowed:g} s; if it is only slow, raise --perf-timeout\n\n" + "\n".join(stacks)
        )
