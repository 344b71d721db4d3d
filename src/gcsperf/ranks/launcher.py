"""Starts ranks, from the pytest process."""

import contextlib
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

from gcsperf.errors import WorkloadError
from gcsperf.ranks.placement import is_launcher_variable
from gcsperf.ranks.ranks import Ranks

SERVER_DEADLINE = 300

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


class Launcher:
    """Owns the forkserver, and a scratch folder that is also the ranks' TMPDIR."""

    def __init__(self) -> None:
        self.scratch = Path(tempfile.mkdtemp(prefix="gcsperf-"))
        self.defaults = dict(DEFAULT_ENVIRONMENT)
        self._server: subprocess.Popen[bytes] | None = None
        self._environment: Mapping[str, str] | None = None
        self._control: Connection

    def _ensure_server(self, environment: Mapping[str, str]) -> None:
        # The libraries read their variables on import, so new variables need a new server.
        if self._server and self._server.poll() is None and environment == self._environment:
            return
        self._stop_server()
        self._control, theirs = Pipe()
        arguments = f"{theirs.fileno()}, {str(self.scratch)!r}"
        code = f"from gcsperf.ranks.forkserver import serve; serve({arguments})"
        inherited = {k: v for k, v in os.environ.items() if not is_launcher_variable(k)}
        variables = {**self.defaults, **inherited, **environment}
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", "-c", code],
                env={**variables, "TMPDIR": str(self.scratch)},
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

    def prepare(self, modules: Sequence[str], environment: Mapping[str, str]) -> None:
        """The ranks started next have these variables, and these modules already imported."""
        self._ensure_server(environment)
        if failure := self._ask("import", (list(modules), sys.path)):
            raise WorkloadError(f"the workload does not import:\n{failure}")

    @contextlib.contextmanager
    def start(
        self,
        function: Callable[..., object],
        arguments: Mapping[int, tuple[Any, ...]],
        *,
        deadline: float,
        watch: Callable[[], None],
    ) -> Iterator[Ranks]:
        """Call `function(link, *arguments[i])` on a fresh process for each rank `i`.

        `watch` is called while waiting, and ends the trial by raising.
        """
        ranks = Ranks(deadline, watch, lambda pid: self._ask("reap", pid))
        try:
            for index, own in arguments.items():
                link, theirs = Pipe()
                with theirs:
                    pid = self._ask("fork", handle=theirs.fileno())
                log = self.scratch / f"rank{index}.log"
                ranks.add(index, pid, link, log)
                log.write_bytes(b"")
                link.send((log, pickle.dumps((function, own))))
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
