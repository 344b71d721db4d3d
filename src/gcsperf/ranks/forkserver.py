"""A process that imports the libraries once and forks a fresh rank on request.

The standard library's forkserver is one for each interpreter, with an environment and a list of
modules fixed for good, and it may already belong to the user's own tests.
"""

import contextlib
import ctypes
import faulthandler
import gc
import importlib
import os
import pickle
import shutil
import signal
import sys
import time
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from typing import NoReturn

from gcsperf.errors import ProofError

PR_SET_CHILD_SUBREAPER = 36
GRACE = 2


def serve(descriptor: int, scratch: str) -> None:
    if sys.platform == "linux":
        # A dead rank's loader workers then become ours to reap.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    control = Connection(descriptor)
    ranks: set[int] = set()
    parent = os.getppid()
    # The connection ends however pytest ends, kill -9 included.
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            command, argument = control.recv()
            if command == "import":
                control.send(_preload(*argument))
            elif command == "fork":
                ranks.add(pid := _start(control))
                control.send(pid)
            else:
                ranks.discard(argument)
                control.send(_reap(argument))
    for pid in ranks:
        _reap(pid)
    time.sleep(0.02)  # A killed process closes its files just before it loses its children.
    if os.getppid() != parent:
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)  # Unloading torch takes a second.


def _preload(modules: list[str], path: list[str]) -> str | None:
    sys.path[:] = path
    try:
        if sys.platform == "linux":
            for module in modules:
                importlib.import_module(module)
    except Exception:
        return traceback.format_exc()
    gc.freeze()  # Each rank's collections then skip, and so share, the libraries' objects.
    return None


def _start(control: Connection) -> int:
    descriptor = recv_handle(control)
    if pid := os.fork():
        os.close(descriptor)
        with contextlib.suppress(OSError):  # Whichever side comes first makes the group.
            os.setpgid(pid, pid)
        return pid
    control.close()
    os.setpgid(0, 0)
    if sys.platform != "linux":  # Only on Linux do the libraries survive a fork.
        os.set_inheritable(descriptor, True)
        code = (
            f"import sys; sys.path[:] = {sys.path!r}; import {__name__} as m; m.run({descriptor})"
        )
        os.execv(sys.executable, [sys.executable, "-c", code])
    run(descriptor)


def run(descriptor: int) -> NoReturn:
    """Be a rank: make one call, say how it ended, and wait to be stopped."""
    link = Connection(descriptor)
    try:
        log, call = link.recv()
        # To a file, so that pytest can take credentials out before anyone sees it.
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
        faulthandler.register(signal.SIGUSR1)
        try:
            function, arguments = pickle.loads(call)
            ending = ("finished", function(link, *arguments))
        except ProofError as error:
            ending = ("raised", f"ProofError: {error}")
        except BaseException:
            ending = ("raised", traceback.format_exc())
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
