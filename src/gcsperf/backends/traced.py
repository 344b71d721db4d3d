"""Runs an unchanged program, against the embedded store or its own real bucket, and traces it."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from gcsperf import clock, startup
from gcsperf.backends import filling
from gcsperf.backends.admin import Admin
from gcsperf.backends.embedded import start_store, take_trace
from gcsperf.backends.gcs import OVERRIDE, PUBLIC_ENDPOINT
from gcsperf.backends.request_log import RequestLog
from gcsperf.declarations.client import PROJECT, Client, Target, environment_for
from gcsperf.errors import UsageError
from gcsperf.options import Options
from gcsperf.parsing import Location
from gcsperf.startup.gcsperf_hooks.timer_table import TimerTable
from gcsperf.store import CONTROL
from gcsperf.store.control import Clocking, Start, Tally
from gcsperf.store.spans import Trace

GRACE = 2  # For a program to end by the Ctrl-C that it got from the terminal.


@dataclass(frozen=True)
class TracedRun:
    exit_code: int
    """Or minus the signal that ended the program."""
    trace: Trace
    tally: Tally = Tally()
    failure: str = ""
    """Why gcsperf stopped the program, if it did."""


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    is_quiet: bool = False

    def run(self, variables: Mapping[str, str], must_stop: Callable[[], object] = bool) -> int:
        """Its exit code, or minus the signal that ended it."""
        stream = subprocess.DEVNULL if self.is_quiet else None
        try:
            process = subprocess.Popen(
                self.command, env={**os.environ, **variables}, stdin=stream, stdout=stream
            )
        except OSError as error:
            raise UsageError(
                f"{self.command[0]} cannot be run ({error.strerror}); "
                "write the command as in a shell, such as `-- python train.py`"
            ) from None
        before = signal.signal(signal.SIGTERM, lambda number, frame: process.terminate())
        try:
            while process.returncode is None:
                _wait_a_while(process)
                if must_stop():
                    process.kill()
        finally:
            signal.signal(signal.SIGTERM, before)
        return process.returncode


def _wait_a_while(process: "subprocess.Popen[bytes]") -> None:
    try:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    except KeyboardInterrupt:
        with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
            process.wait(GRACE)
        process.send_signal(signal.SIGINT)


def on_the_store(
    program: Program,
    clients: Iterable[Client],
    objects: Sequence[tuple[Location, filling.Objects]],
    options: Options,
) -> TracedRun:
    network = options.modelled_network
    with _open_store() as admin, tempfile.TemporaryDirectory(prefix="gcsperf-") as scratch:
        for folder, files in objects:
            filling.fill(admin, folder, files)
        timers = TimerTable.create(f"{scratch}/timers")
        clocking = Clocking(os.getpid(), options.deadline / 10, timers.path, options.limit_scale)
        start = Start(network, clocking, is_traced=True)
        admin.call("POST", f"{CONTROL}/start", data=msgspec.json.encode(start))
        variables = _pointing(clients, admin.endpoint) | startup.watching([admin.endpoint], True)
        variables |= startup.HOOK_WAITS
        variables[startup.TIMER_TABLE] = timers.path
        variables[clock.VARIABLE] = urlsplit(admin.endpoint).netloc
        code = program.run(variables, must_stop=lambda: timers.failure)
        answer = admin.call("POST", f"{CONTROL}/stop", timeout=None)
        tally = msgspec.json.decode(answer.content, type=Tally)
        return TracedRun(code, take_trace(admin, network), tally, timers.failure)


def watched(program: Program, clients: Iterable[Client], endpoint: str | None) -> TracedRun:
    """With no `endpoint`, nothing about its clients or their credentials is changed."""
    urls = [endpoint, PUBLIC_ENDPOINT, *map(os.environ.get, (OVERRIDE, "STORAGE_EMULATOR_HOST"))]
    with tempfile.NamedTemporaryFile(prefix="gcsperf-") as file:
        log = RequestLog(Path(file.name))
        variables = startup.watching(filter(None, urls), True, log.path)
        code = program.run(variables | (_pointing(clients, endpoint) if endpoint else {}))
        return TracedRun(code, log.take())


def _pointing(clients: Iterable[Client], url: str) -> dict[str, str]:
    return environment_for(clients, Target(url, True), os.environ.get(PROJECT, "gcsperf"))


@contextlib.contextmanager
def _open_store() -> Iterator[Admin]:
    process, endpoint = start_store()
    try:
        with contextlib.closing(Admin(endpoint)) as admin:
            admin.call("POST", f"{CONTROL}/open")
            yield admin
    finally:
        process.kill()
        process.communicate()
