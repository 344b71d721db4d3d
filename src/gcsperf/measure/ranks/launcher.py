"""Starts ranks, from the pytest process."""

import contextlib
import logging
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from gcsperf.base.errors import WorkloadError
from gcsperf.measure.ranks.forkserver import Fork, Load, Reap
from gcsperf.measure.ranks.placement import is_launcher_variable
from gcsperf.measure.ranks.ranks import Ranks

log = logging.getLogger(__name__)

SERVER_DEADLINE = 300
MOST_SERVERS = 24

# For the ranks, unless the user's environment says otherwise.
DEFAULT_ENVIRONMENT = {
    # As torchrun sets it: idle OpenMP threads spin, and skew the other ranks' times.
    "OMP_NUM_THREADS": "1",
    # glibc otherwise moves this as it goes, and a peak then varies by a checkpoint's size.
    "MALLOC_MMAP_THRESHOLD_": str(2**20),
    # JAX would take three quarters of a GPU at once.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
}


Step = str | Callable[[], None]
"""A module for a forkserver to import, or a patch for it to apply."""


class _Server:
    """The pytest process's end of a forkserver."""

    def __init__(self, control: Connection, pid: int, end: Callable[[], object]) -> None:
        self.pid = pid
        self._control = control
        self._end = end

    @classmethod
    def start(
        cls, variables: Mapping[str, str], scratch: Path, wrapper: Sequence[str]
    ) -> "_Server":
        """Starts the root of a tree, in a new interpreter."""
        control, theirs = Pipe()
        arguments = f"{theirs.fileno()}, {str(scratch)!r}"
        code = f"from gcsperf.measure.ranks.forkserver import serve; serve({arguments})"
        with theirs:
            process = subprocess.Popen(
                [*wrapper, sys.executable, "-P", "-c", code],
                env={**variables, "TMPDIR": str(scratch)},
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for pytest, which stops the ranks in order.
            )

        def end() -> None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()
            process.wait()

        return cls(control, process.pid, end)

    def branch(self, step: Step) -> "_Server":
        """Returns a fork of this forkserver that has taken one more step."""
        control, theirs = Pipe()
        with theirs:
            pid = self.ask(Fork(is_forkserver=True), handle=theirs.fileno())
        child = _Server(control, pid, lambda: self.ask(Reap(pid)))
        log.info("loading %s", getattr(step, "__name__", step))
        if failure := child.ask(Load(sys.path, pickle.dumps(step))):
            child.stop()
            raise WorkloadError(f"the workload does not import: {failure}")
        return child

    @property
    def is_alive(self) -> bool:
        """Whether it still runs. It sends nothing unasked, so anything to read is its end."""
        return not (self._control.closed or self._control.poll())

    def ask(self, command: Load | Fork | Reap, handle: int | None = None) -> Any:
        try:
            self._control.send(command)
            if handle is not None:
                send_handle(self._control, handle, None)
            if not self._control.poll(SERVER_DEADLINE):
                raise TimeoutError
            return self._control.recv()
        except BaseException as error:
            self.stop()  # Its next answer would be to this question.
            if isinstance(error, OSError | EOFError):
                raise WorkloadError(f"the ranks' forkserver stopped answering: {error!r}") from None
            raise

    def stop(self) -> None:
        if not self._control.closed:
            self._control.close()
            with contextlib.suppress(WorkloadError):  # Its parent has gone, and it ends by itself.
                self._end()


class Launcher:
    """Owns the forkservers, and a scratch folder that is also the ranks' TMPDIR."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="gcsperf-"))
        self.defaults = dict(DEFAULT_ENVIRONMENT)
        self._servers: dict[tuple[object, ...], _Server] = {}
        """Each by its variables and the steps that it has taken. A parent follows its children."""
        self._key: tuple[object, ...] = ()

    def prepare(
        self, environment: Mapping[str, str], steps: Sequence[Step], wrapper: Sequence[str] = ()
    ) -> None:
        """Gives the ranks that start next these variables, after these steps, under `wrapper`."""
        if not all(server.is_alive for server in self._servers.values()):
            self._stop_all()
        # The libraries read their variables on import, so each set of them needs its own tree.
        self._key = key = ((frozenset(environment.items()), tuple(wrapper)), *dict.fromkeys(steps))
        path = [key[:length] for length in range(1, len(key) + 1)]
        if path[0] not in self._servers:
            inherited = {k: v for k, v in os.environ.items() if not is_launcher_variable(k)}
            variables = {**self.defaults, **inherited, **environment}
            self._servers[path[0]] = _Server.start(variables, self.scratch, wrapper)
        try:
            for parent, step in zip(path, dict.fromkeys(steps), strict=False):
                if (*parent, step) not in self._servers:
                    self._servers[*parent, step] = self._servers[parent].branch(step)
        finally:
            for used in (each for each in reversed(path) if each in self._servers):
                self._servers[used] = self._servers.pop(used)
        while len(self._servers) > max(MOST_SERVERS, len(path)):
            self._servers.pop(next(iter(self._servers))).stop()

    @property
    def forkservers(self) -> list[int]:
        return [server.pid for server in self._servers.values()]

    @property
    def current_forkserver(self) -> int:
        """The id of the process that forks the next ranks, and adopts their orphans."""
        return self._servers[self._key].pid

    def retire(self) -> None:
        """Has the next `prepare` start a new interpreter in place of the last one."""
        for key in [each for each in self._servers if each[0] == self._key[0]]:
            self._servers.pop(key).stop()

    @contextlib.contextmanager
    def start(
        self,
        function: Callable[..., object],
        arguments: Mapping[int, tuple[Any, ...]],
        deadline: float,
        watch: Callable[[], None],
    ) -> Iterator[Ranks]:
        """Calls `function(link, *arguments[i])` on a fresh process for each rank `i`.

        `watch` is called while waiting, and ends the trial by raising.
        """
        ranks = Ranks(deadline, watch, lambda pid: self._ask(Reap(pid)), self.forkservers)
        try:
            for index, own in arguments.items():
                link, theirs = Pipe()
                with theirs:
                    pid = self._ask(Fork(), handle=theirs.fileno())
                log.info("rank %d is process %d", index, pid)
                output = self.scratch / f"rank{index}.log"
                ranks.add(index, pid, link, output)
                output.write_bytes(b"")
                link.send((output, pickle.dumps((function, own))))
            yield ranks
        finally:
            ranks.stop()

    def _ask(self, command: Fork | Reap, handle: int | None = None) -> Any:
        return self._servers[self._key].ask(command, handle)

    def _stop_all(self) -> None:
        while self._servers:
            self._servers.pop(next(iter(self._servers))).stop()

    def close(self) -> None:
        self._stop_all()
        shutil.rmtree(self.scratch, ignore_errors=True)
