"""A process that has the libraries imported, and forks a fresh rank on request.

Forkservers form a tree: each is a fork of its parent that has imported one more module. So tests
share the imports that they have in common, and none inherits another test's. The standard
library's forkserver is one for each interpreter, and may already belong to the user's own tests.
"""

import contextlib
import faulthandler
import functools
import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

from msgspec import Struct

from gcsperf.base import processes
from gcsperf.base.errors import ProofError, headline, redact

GRACE = 2
LONGEST_TRACEBACK = 20_000


class Load(Struct, frozen=True):
    """Tells a forkserver to import a module, or to apply a patch."""

    path: list[str]
    step: bytes
    """The pickled name or function. A function can be found only once the path is set."""


class Fork(Struct, frozen=True):
    """Asks for a rank, or for another forkserver. The new process's end of its link follows."""

    is_forkserver: bool = False


class Reap(Struct, frozen=True):
    """Tells a forkserver to end one of its children, and all that the child has started."""

    pid: int


class Raised(Struct, frozen=True):
    """An exception in another process, as text without credentials."""

    headline: str
    traceback: str

    @classmethod
    def of(cls, error: BaseException) -> "Raised":
        if isinstance(error, ProofError):
            return cls(f"ProofError: {error}", "")
        text = "".join(traceback.format_exception(error))
        return cls(headline(error), redact(text[: 2 * LONGEST_TRACEBACK])[:LONGEST_TRACEBACK])

    def __str__(self) -> str:
        text = f"{self.headline}\n\n{self.traceback}".strip()
        return text.encode(errors="backslashreplace").decode()


def serve(descriptor: int, scratch: str = "") -> NoReturn:
    """Obeys pytest until that ends. The root of a tree removes `scratch` if pytest was killed."""
    processes.adopt_orphans()  # A dead rank's loader workers then become ours to reap.
    control = Connection(descriptor)
    ranks: set[int] = set()
    parent = os.getppid()
    # The connection ends however pytest ends, kill -9 included.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            match control.recv():
                case Load() as wanted:
                    control.send(_load(wanted))
                case Fork(is_forkserver):
                    pid = _start(control, is_forkserver)
                    ranks.update([] if is_forkserver else [pid])
                    control.send(pid)
                case Reap(pid):
                    ranks.discard(pid)
                    control.send(_reap(pid))
    for pid in ranks:
        _reap(pid)
    if scratch:
        time.sleep(0.02)  # A killed process closes its files just before it loses its children.
    if scratch and os.getppid() != parent:
        with contextlib.suppress(ChildProcessError):
            while os.wait():  # The other forkservers have ranks to stop first.
                pass
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # Unloading torch takes a second.


def _load(wanted: Load) -> Raised | None:
    sys.path[:] = wanted.path
    gc.disable()  # An import makes little garbage, and many objects to look through.
    try:
        if sys.platform == "linux":  # Only on Linux do the libraries survive a fork.
            step = pickle.loads(wanted.step)
            importlib.import_module(step) if isinstance(step, str) else apply_once(step)
    except Exception as error:
        return Raised.of(error)
    finally:
        gc.enable()
    gc.freeze()  # Each rank's collections then skip, and so share, the libraries' objects.
    return None


@functools.cache
def apply_once(patch: Callable[[], None]) -> None:
    patch()


def _start(control: Connection, is_forkserver: bool) -> int:
    descriptor = recv_handle(control)
    if pid := os.fork():
        os.close(descriptor)
        with contextlib.suppress(OSError):  # Whichever side comes first makes the group.
            os.setpgid(pid, pid)
        return pid
    control.close()
    os.setpgid(0, 0)
    if is_forkserver:
        serve(descriptor)
    if sys.platform != "linux":
        os.set_inheritable(descriptor, True)
        code = (
            f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m.run({descriptor})"
        )
        os.execv(sys.executable, [sys.executable, "-c", code])
    run(descriptor)


def run(descriptor: int) -> NoReturn:
    """Acts as a rank: makes one call, says how it ended, and waits to be stopped."""
    link = Connection(descriptor)
    try:
        log, call = link.recv()
        # To a file, so that pytest can take credentials out before anyone sees it.
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        faulthandler.register(signal.SIGUSR1)
        try:
            function, arguments = pickle.loads(call)
            ending = function(link, *arguments)
        except BaseException as error:
            ending = Raised.of(error)
        sys.stdout.flush()
        sys.stderr.flush()
        link.send(ending)
        # Exiting now would make the other ranks raise too, and hide which came first.
        link.recv()
    finally:
        os._exit(0)


def _reap(pid: int) -> int:
    os.kill(pid, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    # SIGTERM first: multiprocessing's tracker outlives it, to remove the rank's semaphores.
    give_up = time.monotonic() + GRACE
    with contextlib.suppress(ProcessLookupError, PermissionError, ChildProcessError):
        while True:
            os.killpg(pid, signal.SIGTERM if time.monotonic() < give_up else signal.SIGKILL)
            if os.waitpid(-pid, os.WNOHANG)[0] == 0:
                time.sleep(0.005)
    return code
